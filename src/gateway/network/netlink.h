/* Batches of netlink requests, sent in one write. */
#pragma once

#include "base/error.h"

#include <libmnl/libmnl.h>

typedef struct NetlinkBatch {
    _Alignas(struct nlmsghdr) char bytes[4096]; /* enough for the fixed batches that we send */
    struct nlmsghdr *last;
    unsigned acknowledgements;
} NetlinkBatch;

/* Appends a message that starts with `header`. Add its attributes before the next message. */
struct nlmsghdr *netlink_add(NetlinkBatch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t header_size);
/* Fails if any message that asked for NLM_F_ACK did. */
int netlink_commit(NetlinkBatch *batch, int bus, const char *purpose, Error *error);
