#include "api/ingress/proxy.h"

#include "api/ingress/guest_link.h"
#include "base/text.h"
#include "http/quota.h"

#include <stdio.h>
#include <string.h>

DEFINE_CLEANUP(HttpStream, http_stream_close)

static const char *const api_credentials[] = {"Cookie", "Authorization", "X-API-Key", NULL};

/* What a browser would remember for, or apply to, the whole origin. */
static const char *const origin_wide_fields[] = {"Set-Cookie",
                                                 "Clear-Site-Data",
                                                 "Service-Worker-Allowed",
                                                 "Strict-Transport-Security",
                                                 "WWW-Authenticate",
                                                 "Access-Control-Allow-Credentials",
                                                 "Accept-CH",
                                                 "NEL",
                                                 "Report-To",
                                                 "Reporting-Endpoints",
                                                 "Set-Login",
                                                 "Use-As-Dictionary",
                                                 NULL};

typedef struct Relay {
    Exchange *exchange;
    const ProxyOptions *options;
    HttpHead request;
    char local_host[32];
} Relay;

static void remove_fields(HttpFields *fields, const char *const *names) {
    for (; names && *names; names++)
        http_fields_remove(fields, *names);
}

/* The policy is added to any of the guest's own: a browser enforces them all. */
void ingress_confine(HttpFields *response) {
    http_fields_add(response, "Content-Security-Policy",
                    "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads");
    http_fields_set(response, "X-Content-Type-Options", "nosniff");
}

static void prepare_request(Relay *relay, int port) {
    const ProxyOptions *options = relay->options;
    const HttpHead *original = exchange_head(relay->exchange);
    HttpHead *head = &relay->request;
    *head = *original;
    head->fields = (HttpFields){0};
    http_fields_add_all(&head->fields, &original->fields);
    http_fields_remove(&head->fields, INGRESS_KEY_FIELD);
    remove_fields(&head->fields, options->hidden_fields);
    if (options->shares_api_origin)
        remove_fields(&head->fields, api_credentials);
    /* Development servers refuse hosts that they do not know. */
    snprintf(relay->local_host, sizeof(relay->local_host), "localhost:%d", port);
    if (options->host || options->prefix)
        head->authority = options->host ? options->host : relay->local_host;
    if (options->target)
        head->target = options->target;
    if (options->prefix)
        http_fields_set(&head->fields, "X-Forwarded-Prefix", options->prefix);
    if (!options->host)
        http_fields_set(&head->fields, "X-Forwarded-Host", original->authority);
    http_fields_add(&head->fields, "X-Forwarded-For", exchange_peer(relay->exchange));
    if (exchange_is_tls(relay->exchange) || !http_fields_get(&head->fields, "X-Forwarded-Proto"))
        http_fields_set(&head->fields, "X-Forwarded-Proto",
                        exchange_is_tls(relay->exchange) ? "https" : "http");
}

static void restore_prefix(const Relay *relay, HttpFields *fields) {
    const char *location = http_fields_get(fields, "Location");
    if (!location)
        return;
    const char *after_scheme = text_after(location, "http://");
    const char *path = after_scheme ? text_after(after_scheme, relay->local_host) : location;
    if (!path || path[0] != '/' || path[1] == '/' || text_after(path, relay->options->prefix))
        return;
    AUTO_FREE char *restored = xasprintf("%s%s", relay->options->prefix, path);
    http_fields_set(fields, "Location", restored);
}

static void send_response_head(const Relay *relay, HttpHead *head) {
    const ProxyOptions *options = relay->options;
    HttpFields *fields = &head->fields;
    http_fields_remove(fields, "Alt-Svc");
    if (options->shares_api_origin) {
        remove_fields(fields, origin_wide_fields);
        ingress_confine(fields);
    }
    if (options->prefix)
        restore_prefix(relay, fields);
    if (head->status == 101 && options->subprotocol &&
        !http_fields_get(fields, "Sec-WebSocket-Protocol"))
        http_fields_add(fields, "Sec-WebSocket-Protocol", options->subprotocol);
    const HttpFields *ours = exchange_response_fields(relay->exchange);
    for (size_t i = 0; i < ours->count; i++)
        if (!http_fields_get(fields, ours->items[i].name) ||
            http_list_contains("Set-Cookie, Referrer-Policy", ours->items[i].name))
            http_fields_add(fields, ours->items[i].name, ours->items[i].value);
    exchange_send_head(relay->exchange, head);
}

static int describe_failure(const Error *cause, Error *error) {
    if (cause->code == -EHOSTDOWN || cause->code == -ENOTCONN)
        return error_negative(error_copy(error, cause));
    return error_set(error, EPROTO, "the server in the sandbox did not answer in HTTP: %s",
                     cause->message);
}

static int relay_messages(const Relay *relay, HttpStream *guest, Error *error) {
    Exchange *exchange = relay->exchange;
    HttpStream *client = exchange_stream(exchange);
    exchange_watch_also(exchange, guest);
    http_stream_continue(client);
    for (;;) {
        if (exchange_status(exchange) == 0 && http_stream_head(guest))
            send_response_head(relay, http_stream_head(guest));
        http_stream_forward(client, guest);
        http_stream_forward(guest, client);
        const Error *cause = http_stream_error(guest);
        if (http_stream_sent_all(client) &&
            (exchange_status(exchange) != 101 || http_stream_sent_all(guest) || cause))
            return 0;
        if (cause)
            return describe_failure(cause, error);
        TRY(exchange_await_change(exchange, FOREVER, error));
    }
}

/* Gives 1 if a kept connection turned out to be closed, and the request may be sent again. */
static int attempt(const Relay *relay, const Sandbox *sandbox, int port, bool may_reuse,
                   Error *error) {
    CLEANUP(guest_link_release_at) GuestLink *link = NULL;
    TRY(guest_link_acquire(sandbox, port, may_reuse, &link, error));
    CLEANUP(http_stream_close_at)
    HttpStream *guest = http_connection_request(guest_link_connection(link), &relay->request);
    int result = relay_messages(relay, guest, error);
    if (result == 0 && exchange_status(relay->exchange) == 101)
        guest_link_await_delivery(link);
    bool is_repeatable =
        !relay->request.has_body && http_list_contains("GET, HEAD, OPTIONS", relay->request.method);
    return result == -EPROTO && may_reuse && is_repeatable && http_stream_may_retry(guest) ? 1
                                                                                           : result;
}

int ingress_proxy(Exchange *exchange, const Sandbox *sandbox, int port, const ProxyOptions *options,
                  Error *error) {
    TRY(quota_claim(exchange, sandbox->tenant_id.text, QUOTA_PORTS, error));
    Relay relay = {.exchange = exchange, .options = options};
    prepare_request(&relay, port);
    int result = attempt(&relay, sandbox, port, true, error);
    if (result == 1)
        result = attempt(&relay, sandbox, port, false, error);
    http_fields_clear(&relay.request.fields);
    return result;
}
