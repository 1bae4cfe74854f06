/* What a gateway and the dialer say to each other: one of these structures a packet, on a
 * SOCK_SEQPACKET pair. Both ends are the same binary. */
#pragma once

#include "base/clock.h"
#include "gateway/refusal.h"

#include <sys/types.h>

#define DIAL_TIMEOUT_MS 30000
#define PACKET_FDS_MAX 2

typedef struct DialRequest {
    uint32_t id;
    uint16_t port;
    HostName name; /* empty to dial `address` */
    Address address;
} DialRequest;

/* A connected socket comes with it, unless `result` is negative. */
typedef struct DialReply {
    uint32_t id;
    int result;
    bool has_address; /* false if only the upstream proxy could resolve the name */
    bool address_is_host;
    Address address;
    Refusal refusal;
} DialReply;

int packet_send(int fd, const void *bytes, size_t length, const int *fds, size_t fd_count,
                Deadline deadline);
/* Waits for a packet. One of another size is -EPROTO, and the end is -ENOTCONN. Descriptors that
 * did not come are -1, and those past `fd_count` are dropped. */
int packet_receive(int fd, void *bytes, size_t length, int *fds, size_t fd_count);
