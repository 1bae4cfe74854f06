/* Looks names up as the host does: its hosts file, then its resolvers. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "policy/address.h"

#define RESOLVED_MAX 16

typedef struct Resolved {
    Address addresses[RESOLVED_MAX]; /* IPv4 first */
    size_t count;
} Resolved;

/* An address in place of a name gives itself. */
int resolve(const char *name, Deadline deadline, Resolved *ret, Error *error);
/* Whether one of this machine's interfaces has the address. If that is unknown, true. */
bool address_is_this_host(const Address *address);
