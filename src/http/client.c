#include "http/client.h"

#include "base/text.h"
#include "http/tcp.h"

#include <openssl/ssl.h>
#include <string.h>

DEFINE_CLEANUP(SSL_CTX, SSL_CTX_free)

static int start_tls(Transport *transport, const char *host, const char *ca_file, Error *error) {
    CLEANUP(SSL_CTX_free_at) SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || SSL_CTX_set_default_verify_dir(context) != 1)
        return error_set(error, EIO, "cannot set up TLS");
    if (ca_file && SSL_CTX_load_verify_file(context, ca_file) != 1)
        return error_set(error, EINVAL, "%s holds no certificates in PEM form", ca_file);
    /* Reading the system's bundle takes longer than a request does. */
    if (!ca_file)
        SSL_CTX_set_default_verify_file(context);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL *ssl = SSL_new(context);
    if (!ssl)
        return error_set(error, EIO, "cannot set up TLS");
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) != 1) {
        SSL_set1_host(ssl, host);
        SSL_set_tlsext_host_name(ssl, host);
    }
    SSL_set_connect_state(ssl);
    transport_start_tls(transport, ssl);
    return 0;
}

/* The connection serves one request and then frees itself. */
static void on_ended(void *context, UNUSED const Error *cause) {
    AUTO_FREE HttpConnection **holder = context;
    http_connection_free(*holder);
}

static Exchange *send_request(Transport *transport, const HttpHead *head) {
    HttpConnection **holder = NEW(HttpConnection *);
    HttpOptions options = {.version = HTTP_VERSION_1, .ended = on_ended, .context = holder};
    *holder = http_connection_new(transport, &options);
    HttpStream *stream = http_connection_request(*holder, head);
    http_connection_drain(*holder);
    return exchange_from_request(stream);
}

int http_dial(const HttpDial *dial, Deadline deadline, Exchange **ret, Error *error) {
    const char *secure = text_after(dial->url, "https://");
    const char *rest = secure ? secure : text_after(dial->url, "http://");
    AUTO_FREE char *authority = rest ? xstrndup(rest, strcspn(rest, "/?")) : NULL;
    Authority server;
    if (!authority || !authority_parse(authority, &server))
        return error_set(error, EINVAL, "\"%s\" is not an http or https URL", dial->url);
    rest += strlen(authority);
    int port = server.port >= 0 ? server.port : secure ? 443 : 80;
    int fd = tcp_connect(server.host, port, deadline, error);
    TRY(fd);
    CLEANUP(transport_free_at) Transport *transport = transport_new(fd);
    if (secure)
        TRY(start_tls(transport, server.host, dial->ca_file, error));
    AUTO_FREE char *target = xasprintf("%s%s", rest[0] == '/' ? "" : "/", rest);
    HttpHead head = {.method = dial->method ? dial->method : "GET",
                     .target = target,
                     .authority = authority,
                     .content_length =
                         dial->body_length > 0 ? dial->body_length : HTTP_LENGTH_UNKNOWN,
                     .has_body = dial->has_body,
                     .upgrade = dial->upgrade,
                     .fields = dial->fields ? *dial->fields : (HttpFields){0}};
    *ret = send_request(TAKE(transport), &head);
    return 0;
}

static int errno_of_status(int status) {
    static const int numbers[][2] = {{400, EINVAL}, {401, EKEYREJECTED}, {403, EACCES},
                                     {404, ENOENT}, {409, EBUSY},        {429, EUSERS},
                                     {503, EAGAIN}, {504, ETIMEDOUT}};
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (numbers[i][0] == status)
            return numbers[i][1];
    return EPROTO;
}

int http_dial_upgrade(const HttpDial *dial, Deadline deadline, Exchange **ret, Error *error) {
    AUTO_EXCHANGE Exchange *exchange = NULL;
    TRY(http_dial(dial, deadline, &exchange, error));
    int status = exchange_await_response(exchange, deadline, error);
    TRY(status);
    if (status == 101) {
        *ret = TAKE(exchange);
        return 0;
    }
    AUTO_FREE char *body = NULL;
    json_auto_t *json = NULL;
    if (exchange_read_all(exchange, 16 * KIB, &body, NULL, NULL) == 0)
        json_parse(body, strlen(body), &json, NULL);
    json_t *inner = json_object_get(json, "error");
    const char *message = json_get_string(json_is_object(inner) ? inner : json, "message");
    if (message)
        return error_set(error, errno_of_status(status), "%s", message);
    return error_set(error, errno_of_status(status), "the server answered %d: %s", status,
                     body ? text_trim(body) : "");
}
