#include "wire/mux_internal.h"

#include "base/id.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define OPEN_BACKLOG_MAX (8 * MIB)

typedef struct Accepted {
    Mux *mux;
    Stream *stream;
    Frame *open;
} Accepted;

static void break_streams(Mux *mux, const Error *cause) {
    while (mux->streams)
        stream_break(mux->streams, cause);
}

void mux_fail(Mux *mux, const Error *cause) {
    if (mux->failure.code == 0)
        mux->failure = *cause;
    line_stop(mux->line);
    break_streams(mux, cause);
    condition_wake(&mux->changed);
}

static void on_failure(void *context, const Error *cause) {
    mux_fail(context, cause);
}

static void serve(void *argument) {
    AUTO_FREE Accepted *accepted = argument;
    Mux *mux = accepted->mux;
    Error error = {0};
    json_auto_t *request = NULL;
    int result = frame_to_json(accepted->open, &request, &error);
    free(accepted->open);
    if (result == 0)
        result = mux->options.handler(mux->options.context, accepted->stream, request, &error);
    if (result < 0 && error.code != result)
        error_describe(&error, -result, NULL, "%s", strerror(-result));
    if (result >= 0)
        stream_finish(accepted->stream);
    stream_end(accepted->stream, result < 0 ? &error : NULL);
    mux->handlers--;
    condition_wake(&mux->changed);
    task_release(task_current());
}

static int too_many_streams(const Mux *mux, Error *error) {
    return error_set(error, EUSERS, "more than %zu streams are open at once",
                     mux->options.streams_max);
}

static int accept_stream(Mux *mux, Frame *open, bool exists, Error *error) {
    AUTO_FREE Frame *frame = open;
    uint32_t id = frame->header.stream;
    if (!mux->options.handler || exists || id % 2 == mux->next_id % 2)
        return error_set(error, EPROTO, "a stream that it may not open");
    if (mux->handlers >= mux->options.streams_max) {
        Error refusal;
        too_many_streams(mux, &refusal);
        line_send(mux->line, frame_for_close(id, &refusal));
        return 0;
    }
    Accepted *accepted = NEW(Accepted);
    *accepted = (Accepted){mux, stream_new(mux, id), TAKE(frame)};
    accepted->stream->handler = task_start(serve, accepted);
    mux->handlers++;
    return 0;
}

static int accept_hello(Mux *mux, Frame *hello, Error *error) {
    AUTO_FREE Frame *frame = hello;
    if (!mux->options.greet)
        return error_set(error, EPROTO, "an unexpected hello");
    if (mux->options.dialed) {
        int version = frame->header.channel;
        return version == WIRE_VERSION
                   ? 0
                   : error_set(error, EPROTO, "protocol version %d, not %d", version, WIRE_VERSION);
    }
    /* A new peer has taken over the line, as after a restore. */
    Error replaced;
    error_describe(&replaced, ENOTCONN, NULL, "the connection was replaced");
    break_streams(mux, &replaced);
    line_drop_unsent(mux->line);
    frame->header.channel = WIRE_VERSION;
    line_send(mux->line, TAKE(frame));
    return 0;
}

static int on_frame(void *context, Frame *frame, Error *error) {
    Mux *mux = context;
    if (frame->header.type == FRAME_HELLO)
        return accept_hello(mux, frame, error);
    Stream *stream;
    HASH_FIND(hh, mux->streams, &frame->header.stream, sizeof stream->id, stream);
    if (frame->header.type == FRAME_OPEN)
        return accept_stream(mux, frame, stream != NULL, error);
    if (stream)
        return stream_accept_frame(stream, frame, error);
    free(frame); /* it crossed our close */
    return 0;
}

Mux *mux_new(int fd, const MuxOptions *options) {
    Mux *mux = NEW(Mux);
    mux->options = *options;
    if (options->streams_max == 0)
        mux->options.streams_max = MUX_STREAMS_DEFAULT;
    mux->next_id = options->dialed ? 1 : 2;
    mux->line =
        line_new(fd, options->serial, options->layer, &(LineOwner){on_frame, on_failure, mux});
    if (options->is_peer_emulated)
        line_rest_during_bulk(mux->line);
    if (options->greet && options->dialed) {
        FrameHeader hello = {.type = FRAME_HELLO, .channel = WIRE_VERSION};
        random_bytes(&hello.stream, sizeof hello.stream);
        random_bytes(&hello.argument, sizeof hello.argument);
        line_seek_hello(mux->line, &hello);
        line_send(mux->line, frame_new(&hello, NULL));
    } else if (options->greet) {
        line_seek_hello(mux->line, NULL);
    }
    return mux;
}

bool mux_has_failed(const Mux *mux) {
    return mux->failure.code != 0;
}

void mux_hold_input(Mux *mux, bool is_held) {
    line_hold_input(mux->line, is_held);
}

int mux_wait(Mux *mux, Error *error) {
    while (mux->failure.code == 0)
        if (condition_wait(&mux->changed, FOREVER) < 0)
            return error_set(error, ECANCELED, "cancelled");
    return error_copy(error, &mux->failure);
}

void mux_free(Mux *mux) {
    if (!mux)
        return;
    TASK_SHIELD;
    Error closed;
    error_describe(&closed, ENOTCONN, NULL, "the connection was closed");
    mux_fail(mux, &closed);
    while (mux->handlers > 0)
        condition_wait(&mux->changed, FOREVER);
    line_free(mux->line);
    free(mux);
}

int mux_open(Mux *mux, const json_t *request, Stream **ret, Error *error) {
    if (mux->failure.code != 0)
        return error_negative(error_copy(error, &mux->failure));
    if (HASH_COUNT(mux->streams) >= mux->options.streams_max)
        return too_many_streams(mux, error);
    if (line_unsent(mux->line) > OPEN_BACKLOG_MAX)
        return error_set(error, EAGAIN, "the other side is not reading its requests");
    uint32_t id;
    Stream *taken;
    do {
        id = mux->next_id;
        mux->next_id += 2;
        HASH_FIND(hh, mux->streams, &id, sizeof id, taken);
    } while (taken);
    Frame *open;
    TRY(frame_from_json(FRAME_OPEN, id, request, &open, error));
    line_send(mux->line, open);
    *ret = stream_new(mux, id);
    return 0;
}

int mux_call(Mux *mux, const json_t *request, Deadline deadline, json_t **ret, Error *error) {
    AUTO_STREAM Stream *stream = NULL;
    TRY(mux_open(mux, request, &stream, error));
    return stream_receive_message(stream, deadline, ret, error);
}

int stream_dispatch(const StreamRoute *routes, size_t count, void *context, Stream *stream,
                    json_t *request, Error *error) {
    const char *op = json_get_string(request, "op");
    for (size_t i = 0; op && i < count; i++) {
        const char *rest = text_after(op, routes[i].op);
        if (rest && (rest[0] == '\0' || rest[-1] == '.'))
            return routes[i].handler(context, stream, request, error);
    }
    return error_set(error, ENOSYS, "unknown request \"%s\"", op ? op : "");
}
