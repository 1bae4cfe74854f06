#include "gateway/tcp/route.h"

#include "base/text.h"
#include "gateway/proxy/session.h"
#include "gateway/state.h"
#include "gateway/tcp/reply.h"
#include "gateway/tls/sessions.h"
#include "gateway/tls/tunnel.h"

#include <string.h>

/* How long the guest has to speak first, before we look whether the server does. */
#define HEAD_START_MS 100

static Decision decide_as(const Route *route, Protocol protocol) {
    const Destination *destination = &route->destination;
    PolicyQuery query = dialed_query(&destination->dialed, &destination->query);
    query.protocol = protocol;
    return dialed_decide(&destination->dialed, &query);
}

static void wake(UNUSED int fd, UNUSED short events, void *condition) {
    condition_wake(condition);
}

static bool has_input(int fd) {
    return recv(fd, &(char){0}, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

static int await_either(int first, int second) {
    Condition ready = {0};
    struct event *other = event_new(loop_base(), second, EV_READ, wake, &ready);
    struct event *one = event_new(loop_base(), first, EV_READ, wake, &ready);
    event_add(other, NULL);
    event_add(one, NULL);
    int result = condition_wait(&ready, FOREVER);
    event_free(one);
    event_free(other);
    return result;
}

/* Fills in the opening. A guest that says nothing in time is speaking "another protocol". */
static int learn_protocol(Route *route) {
    Destination *destination = &route->destination;
    bool is_hopeless = !decide_as(route, PROTOCOL_UNKNOWN).allowed;
    bool may_be_other = decide_as(route, PROTOCOL_OTHER).allowed;
    route->opening.protocol = PROTOCOL_OTHER;
    bool is_silent = may_be_other && !has_input(route->fd) &&
                     task_wait_fd(route->fd, EV_READ, deadline_in(HEAD_START_MS)) == -ETIMEDOUT;
    int failure = is_silent ? destination_dial(destination, &route->refusal) : 0;
    if (is_silent && !failure) {
        TRY(await_either(route->fd, destination->dialed.fd));
        if (!has_input(route->fd))
            return 0;
    }
    int64_t patience_ms = is_hopeless || failure ? SNIFF_TO_EXPLAIN_MS : gateway_opening_ms();
    int result = sniff_socket(route->fd, may_be_other, deadline_in(patience_ms), &route->opening);
    if (result < 0)
        route->opening.protocol = PROTOCOL_OTHER;
    bool is_unused = result == -ENODATA && !may_be_other && !is_hopeless;
    return result == -ECANCELED || is_unused ? -ECANCELED : failure;
}

static int judge_hello(const Route *route, const Decision *decision, Refusal *refusal) {
    const Opening *hello = &route->opening;
    const PolicyQuery *query = &route->destination.query;
    if (!query->name || !(decision->by_name || decision->inspect))
        return 0;
    if (hello->malformed)
        return refuse(refusal, 400, "client-hello", "the ClientHello for %s is malformed",
                      query->name);
    if (!text_equal(query->claimed_name, query->name))
        return refuse(refusal, 403, "server-name", "the connection is to %s, but its SNI is \"%s\"",
                      query->name, hello->server_name);
    if (hello->has_ech && !decision->inspect)
        return refuse(refusal, 403, "encrypted-hello",
                      "an encrypted ClientHello could hide another name than %s", query->name);
    return 0;
}

static int judge(const Route *route, Decision *decision, Refusal *refusal) {
    PolicyQuery query;
    *decision = destination_decide(&route->destination, &query);
    if (!decision->allowed)
        return refuse_by_policy(refusal, decision, &query);
    if (query.protocol == PROTOCOL_TLS)
        return judge_hello(route, decision, refusal);
    if (route->opening.is_http2 && decision->inspect && !decide_as(route, PROTOCOL_OTHER).allowed)
        return refuse(refusal, 403, "cleartext-http2",
                      "HTTP/2 without TLS needs a rule that names its port");
    return 0;
}

static int admit(Route *route, Decision *decision) {
    Destination *destination = &route->destination;
    int result = learn_protocol(route);
    const char *sni = route->opening.server_name;
    destination->query.protocol = route->opening.protocol;
    if (host_name_parse(sni, strlen(sni), &destination->claimed_name))
        destination->query.claimed_name = destination->claimed_name.text;
    TRY(result);
    TRY(judge(route, decision, &route->refusal));
    if (decision->inspect && !decision->needs_address)
        return 0;
    TRY(destination_dial(destination, &route->refusal));
    return judge(route, decision, &route->refusal);
}

static int splice_through(Route *route, AuditEntry *entry) {
    int upstream = route->destination.dialed.fd;
    route->passage = PASSAGE_SPLICED;
    audit_begin(entry);
    if (splice_sockets(route->fd, upstream, gateway.limits.stall_seconds * 1000, &entry->traffic)) {
        socket_abort_on_close(route->fd);
        socket_abort_on_close(upstream);
    }
    return 0;
}

static int open_tls(Route *route, Transport **ret) {
    Error error;
    SSL *ssl;
    const char *name = route->destination.name.text;
    if (tls_toward_guest(name, &ssl, &error) < 0)
        return refuse_for_error(&route->refusal, &error);
    *ret = transport_new(take_fd(&route->fd));
    transport_start_tls(*ret, ssl);
    if (transport_await_handshake(*ret, deadline_in(gateway_opening_ms()), &error) == 0)
        return 0;
    error_prefix(&error, "the client for %s broke off TLS; it may not trust Airlock's CA", name);
    return refuse_for_error(&route->refusal, &error);
}

/* Logs nothing for HTTP, where the requests are logged instead. */
static int inspect(Route *route, AuditEntry *entry) {
    Destination *destination = &route->destination;
    CLEANUP(transport_free_at) Transport *guest = NULL;
    route->passage = PASSAGE_INSPECTED;
    if (destination->query.protocol != PROTOCOL_TLS) {
        guest = transport_new(take_fd(&route->fd));
        return session_serve(TAKE(guest), route->opening.is_http2, destination, &route->refusal);
    }
    TRY(open_tls(route, &guest));
    if (!tls_agreed_on_http(transport_ssl(guest)) && decide_as(route, PROTOCOL_OTHER).allowed) {
        CLEANUP(transport_free_at) Transport *upstream = NULL;
        TRY(tunnel_unless_http(guest, destination, HEAD_START_MS, &upstream, &route->refusal));
        if (upstream) {
            route->passage = PASSAGE_TUNNELED;
            if (!route_still_holds(route))
                return -EACCES;
            audit_begin(entry);
            tunnel_relay(TAKE(guest), TAKE(upstream), &entry->traffic);
            return 0;
        }
    }
    return session_serve(TAKE(guest), false, destination, &route->refusal);
}

void route_serve(Route *route) {
    static const char *const protocol_names[] = {
        [PROTOCOL_TLS] = "tls", [PROTOCOL_HTTP] = "http", [PROTOCOL_OTHER] = "tcp"};
    Destination *destination = &route->destination;
    Decision decision = {0};
    int result = admit(route, &decision);
    AUTO_POLICY Policy *policy = policy_ref(gateway.policy); /* holds the rule's name */
    PolicyQuery query = dialed_query(&destination->dialed, &destination->query);
    AuditEntry entry = {.kind = "connection",
                        .protocol = protocol_names[query.protocol],
                        .query = &query,
                        .layer = result == 0 ? decision.layer : NULL,
                        .rule = result == 0 ? decision.rule : NULL};
    if (result == 0)
        result = decision.inspect ? inspect(route, &entry) : splice_through(route, &entry);

    bool has_failed = result < 0 && result != -ECANCELED;
    if (has_failed || route->is_revoked)
        audit_end(&entry, &route->refusal);
    else if (entry.began_ms)
        audit_end(&entry, NULL);
    if (has_failed && route->fd >= 0)
        reply_with_refusal(route->fd, route->opening.is_http2 ? PROTOCOL_OTHER : query.protocol,
                           &route->refusal);
}

bool route_still_holds(Route *route) {
    if (route->passage == PASSAGE_UNDECIDED)
        return true; /* it will be judged after its last wait */
    Decision decision;
    int result = judge(route, &decision, &route->refusal);
    bool needs_reading =
        route->passage == PASSAGE_SPLICED
            ? decision.inspect
            : route->passage == PASSAGE_TUNNELED && !decide_as(route, PROTOCOL_OTHER).allowed;
    if (result == 0 && needs_reading)
        result = refuse(&route->refusal, 403, "inspection",
                        "the new policy must read this connection, so it has to be made again");
    route->is_revoked |= result < 0;
    return result == 0;
}
