/* Carries a session's input, output and signals, over as many WebSockets as it takes. Each new one
 * goes on from the last output that was written and the last input that was acknowledged. */
#pragma once

#include "base/id.h"
#include "cli/client/client.h"
#include "http/websocket.h"

#include <event2/buffer.h>

typedef struct Relay {
    Client *client;
    const char *sandbox_id;
    Id session_id;
    bool terminal;
    struct evbuffer *gathered[2]; /* if set, stdout and stderr go here */

    Id process_id;
    bool started, exited, truncated;
    int exit_code;
    char status[16];

    WebSocket *socket; /* NULL between connections */
    Condition changed;
    bool resized;
    int64_t last_event_id;
    int64_t writing_since; /* monotonic; 0 unless a write to our output is under way */
    Error complaint;       /* the last error frame */

    struct evbuffer *unacknowledged; /* input, from `acknowledged` on */
    int64_t acknowledged;
    bool input_ended;   /* ours has no more */
    bool input_refused; /* the program takes no more */
} Relay;

/* Returns once the program has exited. -EPIPE if our own output was closed. */
int relay_run(Relay *relay, Error *error);
void relay_done(Relay *relay);

/* Sends a frame built as by json_pack. */
int relay_send(Relay *relay, const char *format, ...);
/* By a request of its own, so that it does not queue behind input. */
int relay_signal(Relay *relay, int signal, Error *error);

/* Tasks that take the Relay. The first runs for one connection, the second for all. */
TaskFunction relay_input, relay_signals;
/* Drops the input up to `offset`. */
void relay_input_acknowledged(Relay *relay, int64_t offset);
