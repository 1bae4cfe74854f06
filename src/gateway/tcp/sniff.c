#include "gateway/tcp/sniff.h"

#include "base/task.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>

#define EXTENSION_ECH 0xFE0D
#define EXTENSION_ESNI 0xFFCE
#define METHOD_LENGTH_MAX 24

static bool has_extension(SSL *ssl, unsigned type) {
    int *types;
    size_t count;
    bool found = false;
    if (!SSL_client_hello_get1_extensions_present(ssl, &types, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        found |= (unsigned)types[i] == type;
    OPENSSL_free(types);
    return found;
}

/* RFC 6066: a list of exactly one host name. */
static bool read_server_name(SSL *ssl, Opening *opening) {
    const uint8_t *bytes;
    size_t length;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &bytes, &length))
        return true;
    if (length <= 5 || length - 5 >= sizeof opening->server_name ||
        (size_t)(bytes[0] << 8 | bytes[1]) != length - 2 || bytes[2] != TLSEXT_NAMETYPE_host_name ||
        (size_t)(bytes[3] << 8 | bytes[4]) != length - 5 || memchr(bytes + 5, 0, length - 5))
        return false;
    memcpy(opening->server_name, bytes + 5, length - 5);
    return true;
}

static int on_hello(SSL *ssl, UNUSED int *alert, UNUSED void *unused) {
    Opening *opening = SSL_get_app_data(ssl);
    opening->protocol = PROTOCOL_TLS;
    opening->malformed = !read_server_name(ssl, opening);
    opening->has_ech = has_extension(ssl, EXTENSION_ECH) || has_extension(ssl, EXTENSION_ESNI);
    return SSL_CLIENT_HELLO_RETRY;
}

/* OpenSSL reassembles and parses the hello, and is stopped before it answers. */
static SSL_CTX *hello_reader(void) {
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
        /* It lists only extensions that it knows. */
        SSL_CTX_add_custom_ext(context, EXTENSION_ECH, SSL_EXT_CLIENT_HELLO, 0, 0, 0, 0, 0);
        SSL_CTX_add_custom_ext(context, EXTENSION_ESNI, SSL_EXT_CLIENT_HELLO, 0, 0, 0, 0, 0);
    }
    return context;
}

static void sniff_hello(const uint8_t *bytes, size_t length, Opening *opening) {
    SSL *ssl = SSL_new(hello_reader());
    BIO *input = BIO_new_mem_buf(bytes, (int)length);
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(ssl, input, BIO_new(BIO_s_null()));
    SSL_set_app_data(ssl, opening);
    ERR_clear_error();
    bool wants_more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;
    if (opening->protocol != PROTOCOL_TLS && (!wants_more || length >= SNIFF_BYTES_MAX))
        *opening = (Opening){.protocol = PROTOCOL_TLS, .malformed = true};
    SSL_free(ssl);
    ERR_clear_error();
}

/* Looser than the HTTP parser, so that what a lax server would take for HTTP is not passed raw. */
static Protocol sniff_text(const uint8_t *bytes, size_t length) {
    size_t start = 0;
    while (start < length && (bytes[start] == '\r' || bytes[start] == '\n'))
        start++;
    size_t at = start;
    while (at < length && bytes[at] > ' ' && bytes[at] < 127)
        at++;
    if (at - start > METHOD_LENGTH_MAX || (at < length && bytes[at] != ' ' && bytes[at] != '\t'))
        return PROTOCOL_OTHER;
    const uint8_t *end = memchr(bytes + at, '\n', length - at);
    if (!end)
        return length < SNIFF_BYTES_MAX ? PROTOCOL_UNKNOWN : PROTOCOL_HTTP;
    return memmem(bytes + at, end - bytes - at, "HTTP/", 5) ? PROTOCOL_HTTP : PROTOCOL_OTHER;
}

void sniff_bytes(const uint8_t *bytes, size_t length, Opening *ret) {
    *ret = (Opening){0};
    if (length == 0)
        return;
    bool is_record = bytes[0] >= SSL3_RT_CHANGE_CIPHER_SPEC && bytes[0] <= SSL3_RT_APPLICATION_DATA;
    if (is_record && (length == 1 || bytes[1] == SSL3_VERSION_MAJOR))
        sniff_hello(bytes, length, ret);
    else
        ret->protocol = sniff_text(bytes, length);
    ret->is_http2 = length >= 14 && memcmp(bytes, "PRI * HTTP/2.0", 14) == 0;
}

/* Bytes that were only peeked at keep the socket readable, unless it is told to want more. */
static int wait_for_more(int fd, size_t have, Deadline deadline) {
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)have + 1}, sizeof(int));
    int result = task_wait_fd(fd, EV_READ, deadline);
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    return result;
}

int sniff_socket(int fd, bool may_be_other, Deadline deadline, Opening *ret) {
    static uint8_t bytes[SNIFF_BYTES_MAX]; /* never used across a wait */
    *ret = (Opening){0};
    for (size_t have = 0;;) {
        ssize_t length = recv(fd, bytes, sizeof bytes, MSG_PEEK);
        if (length < 0 && errno == EAGAIN) {
            TRY(task_wait_fd(fd, EV_READ, deadline));
            continue;
        }
        if (length <= 0)
            return -ENODATA;
        sniff_bytes(bytes, length, ret);
        if (ret->protocol != PROTOCOL_UNKNOWN)
            return 0;

        bool is_hello = bytes[0] == SSL3_RT_HANDSHAKE, has_ended = (size_t)length == have;
        bool impatient = may_be_other && !is_hello;
        have = length;
        int result =
            has_ended ? -ETIMEDOUT
                      : wait_for_more(fd, have,
                                      impatient ? deadline_in(SNIFF_UNFINISHED_LINE_MS) : deadline);
        if (result == -ETIMEDOUT && (impatient || has_ended)) {
            *ret = (Opening){.protocol = is_hello ? PROTOCOL_TLS : PROTOCOL_OTHER,
                             .malformed = is_hello};
            return 0;
        }
        TRY(result);
    }
}
