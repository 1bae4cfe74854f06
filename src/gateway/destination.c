#include "gateway/destination.h"

#include "base/task.h"
#include "gateway/tls/sessions.h"

#include <openssl/ssl.h>
#include <string.h>

Decision destination_decide(const Destination *destination, PolicyQuery *ret_query) {
    *ret_query = dialed_query(&destination->dialed, &destination->query);
    return dialed_decide(&destination->dialed, ret_query);
}

int destination_dial(Destination *destination, Refusal *refusal) {
    if (destination->dialed.fd >= 0)
        return 0;
    return dial(&destination->query, &destination->dialed, refusal);
}

static void wake(void *condition) {
    condition_wake(condition);
}

static void ignore(UNUSED void *unused) {
}

int transport_await_handshake(Transport *transport, Deadline deadline, Error *error) {
    Condition changed = {0};
    int result = 0;
    transport_watch(transport, wake, &changed);
    while (result == 0 && transport_is_handshaking(transport) && !transport_error(transport))
        result = condition_wait(&changed, deadline);
    transport_watch(transport, ignore, NULL);
    if (result < 0)
        return error_set(error, -result, "%s", strerror(-result));
    return transport_error(transport) ? error_copy(error, transport_error(transport)) : 0;
}

static int secure(Transport *transport, const char *name, Offer offer, Refusal *refusal) {
    Error error;
    SSL *ssl = tls_toward_upstream(name, offer != OFFER_NOTHING, offer == OFFER_HTTP1_AND_2);
    transport_start_tls(transport, ssl);
    if (transport_await_handshake(transport, deadline_in(DIAL_TIMEOUT_MS), &error) == 0)
        return 0;
    long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK)
        error_set(&error, EPROTO, "the certificate of %s is not trusted: %s", name,
                  X509_verify_cert_error_string(verdict));
    else
        error_prefix(&error, "no TLS handshake with %s", name);
    return refuse_for_error(refusal, &error);
}

int destination_open(Destination *destination, Offer offer, Transport **ret, Dialed *ret_dialed,
                     Refusal *refusal) {
    *ret_dialed = destination->dialed;
    destination->dialed.fd = -1;
    if (ret_dialed->fd < 0)
        TRY(dial(&destination->query, ret_dialed, refusal));
    CLEANUP(transport_free_at) Transport *transport = transport_new(take_fd(&ret_dialed->fd));
    if (destination->query.protocol == PROTOCOL_TLS)
        TRY(secure(transport, destination->name.text, offer, refusal));
    *ret = TAKE(transport);
    return 0;
}
