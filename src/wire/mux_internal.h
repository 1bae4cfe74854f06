/* Shared by mux.c (the connection) and stream.c (one stream on it). */
#pragma once

#include "wire/line.h"
#include "wire/mux.h"

#include <uthash.h>

/* Charged for each frame besides its payload, so that tiny frames cannot hold much memory. */
#define FRAME_OVERHEAD 64

struct Mux {
    MuxOptions options;
    Line *line;
    Stream *streams;
    uint32_t next_id;
    size_t handlers;
    Error failure; /* code 0 while connected */
    Condition changed;
};

struct Stream {
    uint32_t id;
    Mux *mux; /* NULL once the peer has closed the stream or the connection has ended */
    UT_hash_handle hh;
    Task *handler;
    Condition changed;

    size_t send_credit;
    bool finished;

    FrameQueue received;
    size_t receive_credit; /* what the peer may still send */
    size_t consumed;       /* read, but not yet granted again */
    bool peer_finished;
    Frame *current;
    json_t *current_message;

    Frame *peer_close; /* its payload, if any, is the peer's error */
    Error *failure;    /* the connection's */
    Frame *relayed_close;
};

Stream *stream_new(Mux *mux, uint32_t id);
/* Takes a frame that the peer sent for this stream. */
int stream_accept_frame(Stream *stream, Frame *frame, Error *error);
void stream_break(Stream *stream, const Error *cause);
/* Closes the stream, telling the peer of `failure` unless it is NULL. */
void stream_end(Stream *stream, const Error *failure);

int frame_from_json(FrameType type, uint32_t stream, const json_t *value, Frame **ret,
                    Error *error);
int frame_to_json(Frame *frame, json_t **ret, Error *error);
Frame *frame_for_close(uint32_t stream, const Error *failure);
