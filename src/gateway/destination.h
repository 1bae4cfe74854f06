/* Where one of the guest's connections is headed, and the ways to get there. */
#pragma once

#include "gateway/dialer/client.h"
#include "http/transport.h"

/* `query` points into the rest, so it must not be copied. */
typedef struct Destination {
    PolicyQuery query;
    HostName name;         /* that the guest resolved, or empty */
    HostName claimed_name; /* in the ClientHello */
    Address address;       /* that the guest dialed, if it is not one that stands for a name */
    Dialed dialed;         /* the latest; its fd is -1 once it is taken */
} Destination;

/* Asks the current policy about the connection, with its address if that is known. */
Decision destination_decide(const Destination *destination, PolicyQuery *ret_query);
/* Leaves a connection in `dialed`, unless one is there already. */
int destination_dial(Destination *destination, Refusal *refusal);

typedef enum Offer {
    OFFER_NOTHING,
    OFFER_HTTP1,
    OFFER_HTTP1_AND_2,
} Offer;

/* A connection of the caller's own. If the guest speaks TLS, so does this: the handshake is done,
 * and the certificate is good for the name. */
int destination_open(Destination *destination, Offer offer, Transport **ret, Dialed *ret_dialed,
                     Refusal *refusal);
/* Leaves the transport without a watcher. */
int transport_await_handshake(Transport *transport, Deadline deadline, Error *error);
