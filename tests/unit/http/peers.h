/* Both ends of a connection in one process, joined by a socket pair. */
#pragma once

#include "http/stream.h"
#include "tests/unit/support/test.h"

#include <stdlib.h>

#define PEER_STREAMS_MAX 64
#define PATIENCE_MS 60000

/* Our side of a connection. A server collects its requests in `streams`. */
typedef struct Peer {
    HttpConnection *connection;
    HttpStream *streams[PEER_STREAMS_MAX];
    size_t stream_count;
    bool has_ended;
    Error cause;
} Peer;

/* These return the descriptor of the other end. */
int peer_start_server(Peer *peer, HttpOptions options);
int peer_start_client(Peer *peer, HttpOptions options);
void peers_connect(Peer *client, Peer *server, HttpOptions options);
HttpStream *peer_request(Peer *client, HttpHead head);
void peer_done(Peer *peer);
#define AUTO_PEER CLEANUP(peer_done) Peer

/* Lets the loop run until `condition` holds. */
#define AWAIT(condition)                                                                           \
    for (Deadline limit_ = deadline_in(PATIENCE_MS); !(condition); task_yield())                   \
    assert_true(clock_monotonic_ms() < limit_)
/* Lets everything happen that can happen without time passing. */
void settle(void);

void send_text(int fd, const char *text);
/* All that can be read now, for the caller to free. */
char *receive_text(int fd);
/* The whole body, for the caller to free. */
char *receive_body(HttpStream *stream);
