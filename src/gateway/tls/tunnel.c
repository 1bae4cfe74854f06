#include "gateway/tls/tunnel.h"

#include "gateway/state.h"
#include "gateway/tcp/sniff.h"

static void wake(void *condition) {
    condition_wake(condition);
}

static void ignore(UNUSED void *unused) {
}

static size_t pending(Transport *transport) {
    return evbuffer_get_length(transport_input(transport));
}

static bool is_over(const Transport *transport) {
    return transport_input_ended(transport) || transport_error(transport);
}

static Protocol sniff_input(Transport *transport) {
    size_t length = pending(transport) < SNIFF_BYTES_MAX ? pending(transport) : SNIFF_BYTES_MAX;
    Opening opening;
    sniff_bytes(evbuffer_pullup(transport_input(transport), (ssize_t)length), length, &opening);
    return opening.protocol;
}

/* Returns early if either side ends, or if `upstream`, which may be NULL, speaks first. */
static Protocol await_protocol(Transport *guest, Transport *upstream, Deadline deadline) {
    Condition changed = {0};
    transport_watch(guest, wake, &changed);
    if (upstream)
        transport_watch(upstream, wake, &changed);
    Protocol protocol;
    while ((protocol = sniff_input(guest)) == PROTOCOL_UNKNOWN && !is_over(guest) &&
           !(upstream && (pending(upstream) > 0 || is_over(upstream)))) {
        if (condition_wait(&changed,
                           pending(guest) ? deadline_in(SNIFF_UNFINISHED_LINE_MS) : deadline) < 0)
            break;
    }
    transport_watch(guest, ignore, NULL);
    if (upstream)
        transport_watch(upstream, ignore, NULL);
    return protocol;
}

int tunnel_unless_http(Transport *guest, Destination *destination, int64_t head_start_ms,
                       Transport **ret_upstream, Refusal *refusal) {
    if (await_protocol(guest, NULL, deadline_in(head_start_ms)) == PROTOCOL_HTTP ||
        (is_over(guest) && pending(guest) == 0))
        return 0;
    CLEANUP(transport_free_at) Transport *upstream = NULL;
    Dialed dialed;
    int result = destination_open(destination, OFFER_NOTHING, &upstream, &dialed, refusal);
    /* An HTTP client that was slow to start is told of a failure in a response instead. */
    Deadline deadline = upstream ? FOREVER : deadline_in(SNIFF_TO_EXPLAIN_MS);
    if (await_protocol(guest, upstream, deadline) == PROTOCOL_HTTP)
        return 0;
    TRY(task_is_cancelled() ? -ECANCELED : result);
    destination->dialed = dialed;
    *ret_upstream = TAKE(upstream);
    return 0;
}

/* Returns whether this direction has ended. */
static bool pass(Transport *from, Transport *to, uint64_t *counter) {
    if (pending(from) > 0 && transport_unsent(to) < TRANSPORT_BUFFER_MAX) {
        *counter += pending(from);
        evbuffer_add_buffer(transport_output(to), transport_input(from));
        transport_update(from);
        transport_update(to);
    }
    return pending(from) == 0 && is_over(from);
}

void tunnel_relay(Transport *guest, Transport *upstream, Traffic *traffic) {
    Transport *sides[] = {guest, upstream};
    uint64_t *counters[] = {&traffic->sent, &traffic->received};
    bool ended[] = {false, false};
    Condition changed = {0};
    transport_watch(guest, wake, &changed);
    transport_watch(upstream, wake, &changed);
    int result = 0;
    while (result == 0) {
        for (size_t i = 0; i < 2; i++) {
            if (!ended[i] && pass(sides[i], sides[!i], counters[i])) {
                ended[i] = true;
                transport_finish(sides[!i]);
            }
        }
        if ((ended[0] && ended[1]) || transport_error(guest) || transport_error(upstream))
            break;
        bool is_blocked = transport_unsent(guest) > 0 || transport_unsent(upstream) > 0;
        result = condition_wait(
            &changed, is_blocked ? deadline_in(gateway.limits.stall_seconds * 1000) : FOREVER);
    }
    for (size_t i = 0; i < 2; i++)
        (result == 0 ? transport_close : transport_free)(sides[i]);
}
