#include "wire/line.h"

#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define STAGING_SIZE (16 * KIB)
#define READ_TURN_MAX (512 * KIB) /* then other lines get their turn */
#define SKIPPED_MAX (16 * MIB)
#define UNSENT_MAX (32 * MIB)
#define WRITE_PARTS_MAX 32
#define RECONNECT_US 5000
#define BULK_TURN_MIN (32 * KIB)
#define REST_US 150 /* too short for an emulated guest to fill its socket */

struct Line {
    int fd;
    bool serial;
    LineLayer layer;
    LineOwner owner;
    struct event *readable, *writable, *resumed;
    bool flush_pending;
    bool is_held, rests;
    struct event *rested; /* on a timerfd, as the loop's own timers count milliseconds */

    uint8_t header[FRAME_HEADER_SIZE];
    size_t header_used;
    Frame *incoming;
    size_t incoming_used;
    bool seeking, any_marker;
    FrameHeader hello;
    size_t skipped;

    FrameQueue unsent;
    size_t unsent_bytes;
    size_t first_written; /* of the first unsent frame */
    Condition drained;
};

/* Shared by all lines, and empty between callbacks, so that an idle line holds no buffer. */
static uint8_t staging[STAGING_SIZE];

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t wire_size(const Frame *frame) {
    return FRAME_HEADER_SIZE + frame->header.length;
}

void line_stop(Line *line) {
    if (line->fd < 0)
        return;
    event_del(line->readable);
    event_del(line->writable);
    event_del(line->resumed);
    if (line->rested) {
        int timer = event_get_fd(line->rested);
        event_free(TAKE(line->rested));
        close(timer);
    }
    close_at(&line->fd);
    line_drop_unsent(line);
}

static void fail(Line *line, const Error *cause) {
    line_stop(line);
    line->owner.on_failure(line->owner.context, cause);
}

static bool is_awaited_hello(const Line *line, const FrameHeader *header) {
    return header->type == FRAME_HELLO &&
           (line->any_marker ||
            (header->stream == line->hello.stream && header->argument == line->hello.argument));
}

static int begin_frame(Line *line, Error *error) {
    FrameHeader header;
    int result = frame_header_decode(line->header, &header, line->seeking ? NULL : error);
    if (line->seeking && (result < 0 || !is_awaited_hello(line, &header))) {
        memmove(line->header, line->header + 1, --line->header_used);
        return ++line->skipped > SKIPPED_MAX ? error_set(error, EPROTO, "no hello") : 0;
    }
    TRY(result);
    line->seeking = false;
    line->header_used = 0;
    line->incoming = frame_new(&header, NULL);
    line->incoming_used = 0;
    return 0;
}

static int deliver_if_whole(Line *line, Error *error) {
    if (!line->incoming || line->incoming_used < line->incoming->header.length)
        return 0;
    return line->owner.on_frame(line->owner.context, TAKE(line->incoming), error);
}

static int consume(Line *line, const uint8_t *bytes, size_t length, Error *error) {
    for (size_t step; length > 0 && line->fd >= 0; bytes += step, length -= step) {
        if (line->incoming) {
            step = smaller(length, line->incoming->header.length - line->incoming_used);
            memcpy(frame_payload(line->incoming) + line->incoming_used, bytes, step);
            line->incoming_used += step;
        } else {
            step = smaller(length, FRAME_HEADER_SIZE - line->header_used);
            memcpy(line->header + line->header_used, bytes, step);
            line->header_used += step;
            if (line->header_used == FRAME_HEADER_SIZE)
                TRY(begin_frame(line, error));
        }
        TRY(deliver_if_whole(line, error));
    }
    return 0;
}

/* A host that died or was paused may have cut a frame short, and a serial port does not show where.
 * But it keeps writes apart, so the next host's hello starts a read. */
static bool is_hello_within_frame(const Line *line, const uint8_t *bytes, size_t length) {
    FrameHeader header;
    return line->serial && (line->incoming || line->header_used > 0) &&
           length >= FRAME_HEADER_SIZE && frame_header_decode(bytes, &header, NULL) == 0 &&
           header.type == FRAME_HELLO;
}

static ssize_t read_some(const Line *line, uint8_t *target, size_t room) {
    if (line->layer.read)
        return line->layer.read(line->layer.session, target, room);
    ssize_t got = read(line->fd, target, room);
    if (got != 0 || !line->serial)
        return got;
    /* A port may say that the last host has left after it has delivered the next one's hello. It
     * then corrects itself at once. */
    usleep(RECONNECT_US);
    return read(line->fd, target, room);
}

static void listen_unless_held(Line *line) {
    if (!line->is_held && line->fd >= 0)
        event_add(line->readable, NULL);
}

static void on_rested(UNUSED int fd, UNUSED short events, void *line) {
    listen_unless_held(line);
}

/* For a turn that has emptied the descriptor. Without a timer, the line just goes on listening. */
static int rest_after(Line *line, size_t total) {
    if (!line->rests || total < BULK_TURN_MIN || line->fd < 0)
        return 0;
    if (!line->rested) {
        int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        if (timer < 0)
            return 0;
        line->rested = event_new(loop_base(), timer, EV_READ, on_rested, line);
    }
    const struct itimerspec once = {.it_value.tv_nsec = REST_US * 1000L};
    if (timerfd_settime(event_get_fd(line->rested), 0, &once, NULL) == 0) {
        event_del(line->readable);
        event_add(line->rested, NULL);
    }
    return 0;
}

static int read_turn(Line *line, Error *error) {
    for (size_t total = 0; total < READ_TURN_MAX && line->fd >= 0;) {
        /* The rest of a frame goes straight to its place, unless that could split a hello. */
        size_t rest = line->incoming ? line->incoming->header.length - line->incoming_used : 0;
        bool direct = rest >= FRAME_HEADER_SIZE;
        uint8_t *target = direct ? frame_payload(line->incoming) + line->incoming_used : staging;
        size_t room = direct ? rest : sizeof staging;
        ssize_t got = read_some(line, target, room);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return rest_after(line, total);
        if (got <= 0)
            return error_set(error, ENOTCONN, "the connection was closed");
        total += (size_t)got;
        AUTO_FREE Frame *cut_short = NULL;
        if (is_hello_within_frame(line, target, (size_t)got)) {
            cut_short = TAKE(line->incoming);
            line->header_used = 0;
            direct = false;
        }
        line->incoming_used += direct ? (size_t)got : 0;
        int result =
            direct ? deliver_if_whole(line, error) : consume(line, target, (size_t)got, error);
        if (target == staging &&
            !line->serial) /* it may have been a credential; no guest gets one */
            explicit_bzero(staging, (size_t)got);
        TRY(result);
        if ((size_t)got < room && !line->incoming && !line->layer.read)
            return rest_after(line, total); /* probably drained: the loop will say if not */
    }
    if (line->layer.read && line->fd >= 0) /* the loop cannot see what the layer holds */
        event_add(line->resumed, &(struct timeval){0});
    return 0;
}

static void on_readable(UNUSED int fd, UNUSED short events, void *argument) {
    Error error;
    if (read_turn(argument, &error) < 0)
        fail(argument, &error);
}

static ssize_t write_bytes(Line *line, const void *bytes, size_t length) {
    return line->layer.write ? line->layer.write(line->layer.session, bytes, length)
                             : write(line->fd, bytes, length);
}

static ssize_t write_some(Line *line) {
    struct iovec parts[WRITE_PARTS_MAX] = {0};
    int count = 0;

    size_t skip = line->first_written;
    for (Frame *frame = STAILQ_FIRST(&line->unsent); frame && count < WRITE_PARTS_MAX;
         frame = STAILQ_NEXT(frame, link), skip = 0)
        parts[count++] = (struct iovec){frame->bytes + skip, wire_size(frame) - skip};
    bool is_large = count == 1 || parts[0].iov_len > sizeof staging / 2;
    if (!line->layer.write && (!line->serial || is_large))
        return writev(line->fd, parts, count);
    if (is_large)
        return write_bytes(line, parts[0].iov_base, parts[0].iov_len);
    /* A serial port would make a trip to the host for each part, and TLS a record. */
    size_t used = 0;
    for (int i = 0; i < count && used + parts[i].iov_len <= sizeof staging; i++) {
        memcpy(staging + used, parts[i].iov_base, parts[i].iov_len);
        used += parts[i].iov_len;
    }
    ssize_t wrote = write_bytes(line, staging, used);
    if (!line->serial)
        explicit_bzero(staging, used);
    return wrote;
}

static void forget_written(Line *line, size_t length) {
    line->unsent_bytes -= length;
    line->first_written += length;
    for (Frame *frame;
         (frame = STAILQ_FIRST(&line->unsent)) && line->first_written >= wire_size(frame);
         free(frame)) {
        line->first_written -= wire_size(frame);
        STAILQ_REMOVE_HEAD(&line->unsent, link);
    }
}

/* 0 once all is written, or else the negative errno of the write that stopped it. */
static int write_unsent(Line *line) {
    while (line->unsent_bytes > 0) {
        ssize_t wrote = write_some(line);
        if (wrote <= 0)
            return wrote == 0 ? -EAGAIN : -errno;
        forget_written(line, (size_t)wrote);
    }
    return 0;
}

static void on_writable(UNUSED int fd, UNUSED short events, void *argument) {
    Line *line = argument;
    Error error;
    int result = write_unsent(line);
    if (result < 0 && result != -EAGAIN && result != -EINTR) {
        /* What the peer said before it left still counts. */
        if (read_turn(line, &error) == 0)
            error_describe(&error, ENOTCONN, NULL, "the connection was closed");
        fail(line, &error);
    } else if (line->unsent_bytes > UNSENT_MAX) {
        error_describe(&error, EPROTO, NULL, "more requests than it reads replies");
        fail(line, &error);
    } else {
        line->flush_pending = line->unsent_bytes > 0;
        if (line->flush_pending)
            event_add(line->writable, NULL);
        condition_wake(&line->drained);
    }
}

Line *line_new(int fd, bool serial, const LineLayer *layer, const LineOwner *owner) {
    Line *line = NEW(Line);
    line->fd = fd;
    line->serial = serial;
    line->owner = *owner;
    STAILQ_INIT(&line->unsent);
    line->readable = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_readable, line);
    line->writable = event_new(loop_base(), fd, EV_WRITE, on_writable, line);
    line->resumed = evtimer_new(loop_base(), on_readable, line);
    event_add(line->readable, NULL);
    if (layer) {
        line->layer = *layer;
        event_add(line->resumed, &(struct timeval){0});
    }
    return line;
}

void line_free(Line *line) {
    line_stop(line);
    event_free(line->readable);
    event_free(line->writable);
    event_free(line->resumed);
    if (line->layer.free)
        line->layer.free(line->layer.session);
    free(line->incoming);
    free(line);
}

void line_hold_input(Line *line, bool is_held) {
    line->is_held = is_held;
    if (is_held)
        event_del(line->readable);
    listen_unless_held(line);
}

void line_rest_during_bulk(Line *line) {
    line->rests = true;
}

void line_seek_hello(Line *line, const FrameHeader *sent) {
    line->seeking = true;
    line->any_marker = !sent;
    if (sent)
        line->hello = *sent;
}

void line_send(Line *line, Frame *frame) {
    if (line->fd < 0) {
        free(frame);
        return;
    }
    frame_header_encode(&frame->header, frame->bytes);
    STAILQ_INSERT_TAIL(&line->unsent, frame, link);
    line->unsent_bytes += wire_size(frame);
    if (!line->flush_pending || line->unsent_bytes > UNSENT_MAX)
        event_active(line->writable, EV_WRITE, 0);
    line->flush_pending = true;
}

void line_send_in_place(Line *line, const FrameHeader *header, uint8_t *payload) {
    size_t size = FRAME_HEADER_SIZE + header->length, written = 0;
    /* Small frames gain more from sharing a write. A failure is found again by on_writable. */
    if (line->fd >= 0 && !line->layer.write && size > sizeof staging && write_unsent(line) == 0) {
        uint8_t *start = payload - FRAME_HEADER_SIZE, borrowed[FRAME_HEADER_SIZE];
        memcpy(borrowed, start, sizeof borrowed);
        frame_header_encode(header, start);
        ssize_t wrote;
        while (written < size && (wrote = write(line->fd, start + written, size - written)) > 0)
            written += (size_t)wrote;
        memcpy(start, borrowed, sizeof borrowed);
    }
    if (written == size)
        return;
    line_send(line, frame_new(header, payload));
    forget_written(line, written);
}

void line_drop_unsent(Line *line) {
    frame_queue_clear(&line->unsent);
    line->unsent_bytes = line->first_written = 0;
    condition_wake(&line->drained);
}

size_t line_unsent(const Line *line) {
    return line->unsent_bytes;
}

Condition *line_drained(Line *line) {
    return &line->drained;
}
