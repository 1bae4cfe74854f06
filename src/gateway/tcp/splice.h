/* Joins two sockets inside the kernel. */
#pragma once

#include <stdint.h>

typedef struct Traffic {
    uint64_t sent, received; /* as the guest sees it */
} Traffic;

/* Waits until both directions have ended, passing on half-closes. Fails if a side breaks, or takes
 * nothing of what waits for it for `stall_ms`. The sockets stay the caller's. */
int splice_sockets(int guest, int upstream, int64_t stall_ms, Traffic *traffic);
/* Makes the coming close a reset, which also drops what the kernel has not sent yet. */
void socket_abort_on_close(int fd);
