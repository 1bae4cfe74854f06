/* Tells what a connection speaks from its first bytes, and leaves them in the socket. */
#pragma once

#include "base/clock.h"
#include "policy/policy.h"

#define SNIFF_BYTES_MAX (32 * KIB)
#define SNIFF_UNFINISHED_LINE_MS 200
/* How long a refusal waits to learn in which protocol it can explain itself. */
#define SNIFF_TO_EXPLAIN_MS 1000

typedef struct Opening {
    Protocol protocol;
    bool is_http2; /* in the clear, by prior knowledge */
    /* The rest is from a ClientHello, however it was split. */
    bool malformed;
    char server_name[256]; /* as sent, or "" */
    bool has_ech;
} Opening;

/* `ret->protocol` is PROTOCOL_UNKNOWN while more bytes are needed. */
void sniff_bytes(const uint8_t *bytes, size_t length, Opening *ret);
/* Waits until the protocol is known. -ENODATA if the peer closes without a byte. With
 * `may_be_other`, a line that stays unfinished for a moment is taken for another protocol's. */
int sniff_socket(int fd, bool may_be_other, Deadline deadline, Opening *ret);
