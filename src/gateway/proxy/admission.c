#include "base/text.h"
#include "gateway/proxy/credentials.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/rewrite.h"
#include "gateway/state.h"

#include <string.h>

#define SIGNED_BODIES_MIB_MAX 32 /* of all requests together */
#define DIALS_MAX 4

static size_t signed_body_bytes;

static int check_authority(Request *request, const HttpHead *head, Refusal *refusal) {
    PolicyQuery *query = &request->query;
    HostPort claimed;
    bool is_valid = host_port_parse(head->authority, strlen(head->authority), &claimed);
    if (is_valid && !claimed.is_address) {
        request->claimed_name = claimed.name;
        query->claimed_name = request->claimed_name.text;
    }
    if (!query->name)
        return 0;
    if (!is_valid || !text_equal(claimed.name.text, query->name) ||
        (claimed.port && claimed.port != query->port))
        return refuse(refusal, 403, "authority",
                      "the connection is to %s, port %u, but the request is for \"%.255s\"",
                      query->name, query->port, head->authority);
    return 0;
}

int admission_check(Request *request, Refusal *refusal) {
    const HttpHead *head = http_stream_head(request->guest);
    const char *method = head->method;
    if (!strcasecmp(method, "CONNECT"))
        return refuse(refusal, 403, "method", "CONNECT would open a tunnel that no rule can read");
    if (!strcasecmp(method, "TRACE") || !strcasecmp(method, "TRACK"))
        return refuse(refusal, 403, "method", "TRACE would echo the request's credentials");
    if (head->scheme && strcasecmp(head->scheme, request->audit.protocol) != 0)
        return refuse(refusal, 403, "authority", "the request's scheme is not %s",
                      request->audit.protocol);
    return check_authority(request, head, refusal);
}

static int judge(Request *request, const Upstream *upstream, Refusal *refusal) {
    if (upstream) {
        request->dialed = upstream->dialed;
        request->query = dialed_query(&request->dialed, &request->query);
    }
    policy_unref_at(&request->policy);
    request->policy = policy_ref(gateway.policy);
    request->audit.binding_count = 0;
    Decision decision = dialed_decide(&request->dialed, &request->query);
    request->audit.layer = decision.layer;
    request->audit.rule = decision.rule;
    if (!decision.allowed)
        return refuse_by_policy(refusal, &decision, &request->query);
    return (int)policy_bindings(request->policy, &request->query, request->bindings);
}

static int read_body(Request *request, Refusal *refusal) {
    struct evbuffer *arrived = http_stream_body(request->guest);
    request->body = evbuffer_new();
    http_stream_continue(request->guest);
    for (;;) {
        request->body_bytes += evbuffer_get_length(arrived);
        signed_body_bytes += evbuffer_get_length(arrived);
        evbuffer_add_buffer(request->body, arrived);
        http_stream_consumed(request->guest);
        if (signed_body_bytes > SIGNED_BODIES_MIB_MAX * MIB)
            return refuse(refusal, 413, "aws-signature",
                          "bodies to be signed are limited to %d MiB", SIGNED_BODIES_MIB_MAX);
        if (http_stream_received_all(request->guest) && evbuffer_get_length(arrived) == 0)
            return 0;
        TRY(condition_wait(&request->guest_changed, FOREVER));
    }
}

void admission_done(Request *request) {
    signed_body_bytes -= request->body_bytes;
    if (request->body)
        evbuffer_free(request->body);
}

/* 0 if the credentials are at hand, and 1 after waiting for something. */
static int gather(Request *request, size_t count, const json_t **credentials, Refusal *refusal) {
    for (size_t i = 0; i < count; i++) {
        const Binding *binding = request->bindings[i];
        credentials[i] = credentials_find(binding, request->arrived_ms);
        bool lacks_body = credentials[i] && binding->kind == BINDING_SIGV4 && !request->body &&
                          signature_needs_body(http_stream_head(request->guest), credentials[i]);
        if (credentials[i] && !lacks_body)
            continue;
        if (!request->task)
            return -EWOULDBLOCK;
        Error error;
        if (lacks_body)
            TRY(read_body(request, refusal));
        else if (credentials_fetch(binding, &error) < 0)
            return refuse_for_error(refusal, &error);
        return 1;
    }
    return 0;
}

static int inject(Request *request, HttpHead *head, size_t count, const json_t **credentials,
                  Refusal *refusal) {
    for (size_t i = 0; i < count; i++)
        if (request->bindings[i]->kind != BINDING_SIGV4)
            TRY(inject_value(head, request->bindings[i], credentials[i], refusal));
    for (size_t i = 0; i < count; i++)
        if (request->bindings[i]->kind == BINDING_SIGV4)
            TRY(inject_signature(head, credentials[i], request->body, refusal));
    return 0;
}

static int send_head(Request *request, Upstream *upstream, size_t count, const json_t **credentials,
                     Refusal *refusal) {
    HttpHead *head = http_stream_head(request->guest);
    const char *host = request->query.name ? request->query.name : "";
    rewrite_request(head);
    if (count > 0)
        credentials_note_recipient(host);
    request->is_masked = count > 0 || credentials_were_sent_to(host);
    if (request->is_masked)
        rewrite_for_masking(head);
    TRY(inject(request, head, count, credentials, refusal));

    head->scheme = request->audit.protocol;
    request->audit.binding_count = count;
    audit_begin(&request->audit);
    request->upstream = http_connection_request(upstream->connection, head);
    http_stream_continue(request->guest);
    if (request->body) {
        request->audit.traffic.sent += request->body_bytes;
        http_stream_write_buffer(request->upstream, request->body);
    }
    return 0;
}

/* Any wait starts it over, so the head is sent under the policy that judged it. */
int admission_send(Request *request, Refusal *refusal) {
    Pool *pool = &request->session->pool;
    for (int dials = 0; dials <= DIALS_MAX;) {
        const json_t *credentials[POLICY_BINDINGS_PER_REQUEST_MAX];
        Upstream *upstream = pool_find(pool);
        int count = judge(request, upstream, refusal);
        TRY(count);
        int result = gather(request, count, credentials, refusal);
        if (result == 0 && upstream)
            return send_head(request, upstream, count, credentials, refusal);
        if (result == 0) {
            result = request->task ? pool_grow(pool, refusal) : -EWOULDBLOCK;
            dials += result > 0;
        }
        TRY(request->is_abandoned ? -ECANCELED : result);
    }
    Error error;
    error_set(&error, EPROTO, "the server takes no request on a new connection");
    return refuse_for_error(refusal, &error);
}
