/* Many streams over one connection, each with its own credit window, so that a stalled reader
 * stalls only itself. A stream starts with a JSON request and then carries JSON messages and bytes
 * both ways. The peer is not trusted: what it can make us hold is bounded, and breaking the
 * protocol closes the connection. The process must ignore SIGPIPE. */
#pragma once

#include "base/json.h"
#include "base/task.h"
#include "wire/frame.h"

#define STREAM_WINDOW (1024 * KIB)
#define STREAM_DATA_MAX (128 * KIB) /* larger writes are split */
/* The best size for bulk data: with its header, a whole number of a serial port's 32 KiB writes. */
#define STREAM_CHUNK (STREAM_DATA_MAX - FRAME_HEADER_SIZE)
#define MUX_STREAMS_DEFAULT 512

typedef struct Mux Mux;
typedef struct Stream Stream;

/* Serves one stream that the peer opened, in its own task, which is cancelled if the peer closes
 * the stream or the connection ends. Returning closes the stream; a failure is sent as its error.
 */
typedef int StreamHandler(void *context, Stream *stream, json_t *request, Error *error);

typedef struct MuxOptions {
    bool dialed;            /* true on exactly one side */
    StreamHandler *handler; /* NULL: the peer may open nothing */
    void *context;
    size_t streams_max; /* 0: MUX_STREAMS_DEFAULT */
    bool serial;        /* the descriptor is a guest's serial port, where every write is costly */
    bool is_peer_emulated; /* its CPU does its writes, and should not be interrupted for each */
    /* Both sides skip all input up to a hello, which the dialing side sends and the other echoes.
     * That finds the first frame on a line that has no start, and checks the version. */
    bool greet;
    const struct LineLayer *layer; /* see wire/line.h; usually NULL */
} MuxOptions;

/* Takes over `fd`, which must be non-blocking. */
Mux *mux_new(int fd, const MuxOptions *options);
/* Waits until the connection has ended and returns why: -ENOTCONN, or -EPROTO if the peer broke the
 * protocol. */
int mux_wait(Mux *mux, Error *error);
bool mux_has_failed(const Mux *mux);
/* While held, nothing is read, not even the connection's end. */
void mux_hold_input(Mux *mux, bool is_held);
/* Ends the connection. Every stream that is still open fails with `cause`. */
void mux_fail(Mux *mux, const Error *cause);
/* Ends the connection and waits for its handlers. Streams opened here must still be closed. */
void mux_free(Mux *mux);
DEFINE_CLEANUP(Mux, mux_free)

/* Never waits. */
int mux_open(Mux *mux, const json_t *request, Stream **ret, Error *error);
/* One request and one reply. `ret` may be NULL. */
int mux_call(Mux *mux, const json_t *request, Deadline deadline, json_t **ret, Error *error);

/* The peer still receives all that was sent. A handler does not close its own stream. */
void stream_close(Stream *stream);
DEFINE_CLEANUP(Stream, stream_close)
#define AUTO_STREAM CLEANUP(stream_close_at)

/* Sending waits for credit. One task may send while another receives. */
int stream_send_message(Stream *stream, const json_t *message, Error *error);
/* Sends a message built as by json_pack. */
int stream_send_packed(Stream *stream, Error *error, const char *format, ...);
int stream_send_data(Stream *stream, uint8_t channel, uint32_t argument, const void *bytes,
                     size_t length, Error *error);
/* For the agent: the same without a copy, which is dear under emulation. The FRAME_HEADER_SIZE
 * bytes before `bytes` must be the caller's too: they are borrowed, though never across a wait. */
int stream_send_in_place(Stream *stream, uint8_t channel, uint32_t argument, uint8_t *bytes,
                         size_t length, Error *error);
/* Waits until one frame of `length` bytes can be sent without waiting. */
int stream_await_room(Stream *stream, size_t length, Error *error);
/* Ends our direction only. */
void stream_finish(Stream *stream);

/* Valid until the next receive on the stream. */
typedef struct Received {
    json_t *message; /* an object, or NULL for data */
    const uint8_t *bytes;
    size_t length;
    uint8_t channel;
    uint32_t argument;
} Received;

/* 1 with an item, or 0 once the peer has finished. The peer's error comes after all that it sent.
 */
int stream_receive(Stream *stream, Deadline deadline, Received *ret, Error *error);
/* Makes the caller the owner of the frame that holds the last item. */
Frame *stream_take_frame(Stream *stream);
/* The next item, which must be a message. The caller owns it; `ret` may be NULL. */
int stream_receive_message(Stream *stream, Deadline deadline, json_t **ret, Error *error);

/* Copies frames both ways without reading their payloads, until `server` closes. For a handler
 * whose stream is `client`: return what this returns. */
int stream_relay(Stream *client, Stream *server, Error *error);

/* For handlers that choose by the request's "op". A name ending in '.' matches as a prefix. */
typedef struct StreamRoute {
    const char *op;
    StreamHandler *handler;
} StreamRoute;
int stream_dispatch(const StreamRoute *routes, size_t count, void *context, Stream *stream,
                    json_t *request, Error *error);
