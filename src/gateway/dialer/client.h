/* The gateway's only way to get a connection. */
#pragma once

#include "gateway/dialer/protocol.h"

typedef struct Dialed {
    int fd;
    bool has_address, address_is_host;
    Address address;
    bool is_unresolved; /* connected, to an address that only the upstream proxy knows */
} Dialed;

void dial_client_start(int fd);
/* Dials the query's name, or without one its address. */
int dial(const PolicyQuery *query, Dialed *ret, Refusal *refusal);
/* `query`, with the address that was reached. It borrows from `dialed`. */
PolicyQuery dialed_query(const Dialed *dialed, const PolicyQuery *query);
/* Asks the current policy. What rests on an address that will never be known is denied. */
Decision dialed_decide(const Dialed *dialed, const PolicyQuery *query);
