/* Protocols other than HTTP inside intercepted TLS, such as IMAPS or Redis. */
#pragma once

#include "gateway/destination.h"
#include "gateway/tcp/splice.h"

/* Finds out what the guest speaks, and leaves its bytes unread. Sets *ret_upstream unless it is
 * HTTP. After `head_start_ms` of silence, the server may speak first. */
int tunnel_unless_http(Transport *guest, Destination *destination, int64_t head_start_ms,
                       Transport **ret_upstream, Refusal *refusal);
/* Takes over both, and returns when they have ended. */
void tunnel_relay(Transport *guest, Transport *upstream, Traffic *traffic);
