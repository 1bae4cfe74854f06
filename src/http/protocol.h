/* What connection.c and stream.c share with the two versions of the protocol. */
#pragma once

#include "base/task.h"
#include "http/later.h"
#include "http/stream.h"

struct HttpStream {
    HttpConnection *connection; /* NULL once that is freed */
    LIST_ENTRY(HttpStream) in_connection;
    Later changed;
    HttpHead head;
    HttpFields trailers;
    struct evbuffer *body;
    Error *error;
    int64_t received_at;
    int64_t send_left; /* of a body whose length was declared, else HTTP_LENGTH_UNKNOWN */
    bool is_active;    /* the protocol still has work to do for it */
    bool has_owner;
    bool has_head, received_all, awaits_continue;
    bool sent_head, sent_all, drops_body;
    bool is_head_request, was_congested, may_retry;
    struct {
        int32_t id;
        struct evbuffer *outgoing;
        HttpFields trailers;
        size_t unacknowledged, head_bytes;
        int64_t blocked_since;
    } h2;
};

typedef struct HttpProtocol {
    int version;
    void (*start)(HttpConnection *connection);
    /* Takes what it can of the input, and looks at the transport's state. */
    void (*advance)(HttpConnection *connection);
    void (*drain)(HttpConnection *connection);
    /* The last words before the connection closes. `cause` may be NULL. */
    void (*farewell)(HttpConnection *connection, const Error *cause);
    void (*destroy)(HttpConnection *connection);
    bool (*can_request)(const HttpConnection *connection);

    /* These are called for active streams only. */
    void (*send_continue)(HttpStream *stream);
    void (*send_head)(HttpStream *stream, const HttpHead *head);
    /* The caller adds `length` bytes to the buffer, then calls end_data. */
    struct evbuffer *(*begin_data)(HttpStream *stream, size_t length);
    void (*end_data)(HttpStream *stream);
    void (*send_end)(HttpStream *stream, const HttpFields *trailers);
    bool (*is_congested)(const HttpStream *stream);
    void (*consumed)(HttpStream *stream);
    /* Cuts the stream off, and fails it. */
    void (*abort)(HttpStream *stream, const Error *cause);
    /* The owner has left after sending all. */
    void (*abandon)(HttpStream *stream);
} HttpProtocol;

extern const HttpProtocol http1_protocol, http2_protocol;

struct HttpConnection {
    Transport *transport;
    HttpOptions options;
    const HttpProtocol *protocol; /* NULL until it is known */
    void *state;                  /* the protocol's */
    LIST_HEAD(, HttpStream) streams;
    size_t stream_count, active_count;
    Later advance, ended;
    struct event *timer;
    int64_t idle_since;
    int64_t head_since; /* 0 unless the peer owes us the rest of something short */
    Error *cause;
    bool is_ticking, is_draining, is_closing, has_ended;
};

static inline bool connection_is_server(const HttpConnection *connection) {
    return connection->options.request != NULL;
}

/* Fails the active streams, sends what is left and ends. `cause` may be NULL. */
void http_connection_close(HttpConnection *connection, const Error *cause);
/* Makes sure that timeouts are being checked. */
void http_connection_tick(HttpConnection *connection);

/* An active stream without an owner. */
HttpStream *http_stream_new(HttpConnection *connection);
/* Its head has come: hands it to the server's callback, or tells the client. */
void http_stream_announce(HttpStream *stream);
/* The protocol is done with the stream, which is freed if it has no owner. `cause` may be NULL. */
void http_stream_retire(HttpStream *stream, const Error *cause);
/* The connection is being freed. */
void http_stream_disconnect(HttpStream *stream);
void http_stream_send_head(HttpStream *stream, const HttpHead *head);
void http_stream_record_error(HttpStream *stream, const Error *cause);
/* Tells the owner if the stream was congested and no longer is. */
void http_stream_check_congestion(HttpStream *stream);
