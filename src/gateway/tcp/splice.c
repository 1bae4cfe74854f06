/* Bytes go from socket to pipe to socket and never enter this process. A direction holds a pipe
 * only while bytes are in it, so idle connections cost two descriptors and nothing more. */
#include "gateway/tcp/splice.h"

#include "base/task.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIPE_BYTES (512 * KIB)
#define SPARE_PIPES_MAX 4
#define ROUNDS_PER_TURN 16

typedef struct Pipe {
    int out, in;
} Pipe;

typedef struct Direction {
    int from, to;
    Pipe pipe;
    size_t in_pipe;
    int64_t blocked_since_ms; /* 0 unless `to` has refused bytes */
    bool ended;
    uint64_t *counter;
} Direction;

typedef struct Splice {
    Direction directions[2];
    struct event *sockets[2], *next_turn;
    int failure;
    Condition finished;
} Splice;

static Pipe spare_pipes[SPARE_PIPES_MAX];
static size_t spare_count;

static int pipe_take(Pipe *ret) {
    if (spare_count > 0) {
        *ret = spare_pipes[--spare_count];
        return 0;
    }
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return -errno;
    fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_BYTES); /* past the user's quota, it stays small */
    *ret = (Pipe){ends[0], ends[1]};
    return 0;
}

static void pipe_release(Direction *direction) {
    if (direction->pipe.out >= 0 && direction->in_pipe == 0 && spare_count < SPARE_PIPES_MAX) {
        spare_pipes[spare_count++] = direction->pipe;
        direction->pipe = (Pipe){-1, -1};
    }
    close_at(&direction->pipe.out);
    close_at(&direction->pipe.in);
}

static ssize_t move(int from, int to, size_t length) {
    ssize_t moved = splice(from, NULL, to, NULL, length, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    return moved < 0 ? -errno : moved;
}

/* 0 if it should be called again, -EAGAIN if a socket's event must come first. */
static int step(Direction *direction) {
    if (direction->in_pipe == 0) {
        ssize_t got = move(direction->from, direction->pipe.in, PIPE_BYTES);
        if (got == 0) {
            direction->ended = true;
            shutdown(direction->to, SHUT_WR);
        }
        if (got <= 0)
            return got == 0 ? -EAGAIN : (int)got;
        direction->in_pipe = got;
    }
    ssize_t put = move(direction->pipe.out, direction->to, direction->in_pipe);
    if (put == -EAGAIN && direction->blocked_since_ms == 0)
        direction->blocked_since_ms = clock_monotonic_ms();
    if (put < 0)
        return (int)put;
    direction->blocked_since_ms = 0;
    direction->in_pipe -= put;
    *direction->counter += put;
    return 0;
}

static void pump(Splice *splice, Direction *direction) {
    if (direction->ended || splice->failure)
        return;
    int result = direction->pipe.out < 0 ? pipe_take(&direction->pipe) : 0;
    for (int round = 0; result == 0 && round < ROUNDS_PER_TURN; round++)
        result = step(direction);
    if (direction->in_pipe == 0)
        pipe_release(direction);
    if (result == 0)
        evtimer_add(splice->next_turn, &(struct timeval){0});
    else if (result != -EAGAIN)
        splice->failure = result;
    if (splice->failure || direction->ended)
        condition_wake(&splice->finished);
}

static void on_event(int fd, short events, void *argument) {
    Splice *splice = argument;
    for (size_t i = 0; i < 2; i++) {
        Direction *direction = &splice->directions[i];
        bool can_go_on = direction->in_pipe > 0 ? fd == direction->to && events & EV_WRITE
                                                : fd == direction->from && events & EV_READ;
        if (can_go_on || events & EV_TIMEOUT)
            pump(splice, direction);
    }
}

static bool has_stalled(const Direction *direction, int64_t stall_ms) {
    return direction->blocked_since_ms != 0 &&
           clock_monotonic_ms() - direction->blocked_since_ms >= stall_ms;
}

int splice_sockets(int guest, int upstream, int64_t stall_ms, Traffic *traffic) {
    Splice splice = {
        .directions = {
            {.from = guest, .to = upstream, .pipe = {-1, -1}, .counter = &traffic->sent},
            {.from = upstream, .to = guest, .pipe = {-1, -1}, .counter = &traffic->received}}};
    Direction *out = &splice.directions[0], *in = &splice.directions[1];
    splice.next_turn = evtimer_new(loop_base(), on_event, &splice);
    for (size_t i = 0; i < 2; i++) {
        splice.sockets[i] = event_new(loop_base(), splice.directions[i].from,
                                      EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_event, &splice);
        event_add(splice.sockets[i], NULL);
    }
    while (!splice.failure && !(out->ended && in->ended)) {
        if (condition_wait(&splice.finished, deadline_in(stall_ms / 2 + 1)) == -ECANCELED)
            splice.failure = -ECANCELED;
        else if (has_stalled(out, stall_ms) || has_stalled(in, stall_ms))
            splice.failure = -ETIMEDOUT;
    }
    event_free(splice.next_turn);
    for (size_t i = 0; i < 2; i++) {
        event_free(splice.sockets[i]);
        pipe_release(&splice.directions[i]);
    }
    return splice.failure;
}

void socket_abort_on_close(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}
