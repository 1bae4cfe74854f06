/* A sandbox's network namespace. It holds a tap and nothing else, and every IPv4 address is local
 * in it, so the guest's packets end at the gateway's two sockets or nowhere. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct Network {
    int namespace_fd;
    int listener; /* every TCP connection; getsockname tells where it was headed */
    int dns_fd;   /* UDP to port 53 of any address */
} Network;

/* The work is done on a thread while the calling task waits. */
int network_create(uid_t tap_owner, Network *ret, Error *error);
/* The kernel removes the namespace in the background, once its last user has gone. */
void network_close(Network *network);
