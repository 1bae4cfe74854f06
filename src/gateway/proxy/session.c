#include "gateway/proxy/session.h"

#include "gateway/proxy/request.h"

static void on_request(void *context, HttpStream *stream) {
    Session *session = context;
    session->pool.wants_http2 = http_stream_head(stream)->version == 20;
    request_start(session, stream);
}

static void on_ended(void *context, const Error *cause) {
    Session *session = context;
    session->has_ended = true;
    if (cause)
        session->cause = *cause;
    condition_wake(&session->changed);
}

static const char *rule_broken(const Error *cause) {
    switch (cause->code) {
    case -EPROTO:
        return "malformed-http";
    case -EMSGSIZE:
        return "max-headers";
    case -EUSERS:
        return "max-resets";
    case -ETIMEDOUT:
        return "stall";
    default:
        return NULL;
    }
}

int session_serve(Transport *guest, bool is_cleartext_http2, Destination *destination,
                  Refusal *refusal) {
    Session session = {.pool = {.destination = destination}};
    HttpOptions options = {.version = is_cleartext_http2 ? HTTP_VERSION_2 : HTTP_VERSION_AUTO,
                           .limits = proxy_http_limits(),
                           .half_close = !transport_ssl(guest),
                           .request = on_request,
                           .ended = on_ended,
                           .context = &session};
    session.connection = http_connection_new(guest, &options);
    while (!session.has_ended && condition_wait(&session.changed, FOREVER) == 0) {
    }

    TASK_SHIELD;
    http_connection_free(session.connection);
    requests_abandon(&session);
    while (!LIST_EMPTY(&session.requests))
        condition_wait(&session.changed, FOREVER);
    pool_done(&session.pool);
    const char *rule = rule_broken(&session.cause);
    return rule ? refuse(refusal, 400, rule, "%s", session.cause.message) : 0;
}
