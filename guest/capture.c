#include "guest/capture.h"

#include "wire/guest.h"
#include "wire/mux.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Most of what is kept lies behind the fastest reader, for bytes that were sent but never arrived.
 */
#define KEPT_MAX (8 * MIB)
#define AHEAD_MAX (512 * KIB)
#define KEPT_TOTAL_MAX (48 * MIB)
#define GRACE_SECONDS 5
#define BULK_PIPE_SIZE (512 * KIB)

/* The offset that the process may not run far ahead of; its end if nobody is reading. */
static int64_t pace(const Process *process) {
    int64_t fastest =
        process->grace && evtimer_pending(process->grace, NULL) ? process->left_at : -1;
    const Reader *reader;
    LIST_FOREACH (reader, &process->readers, link)
        fastest = reader->offset > fastest ? reader->offset : fastest;
    return fastest < 0 ? process->output.end : fastest;
}

static void regulate(Process *process) {
    size_t ahead = output_memory_from(&process->output, pace(process));
    bool pause = ahead >= (process->paused ? AHEAD_MAX / 2 : AHEAD_MAX);
    if (pause == process->paused)
        return;
    process->paused = pause;
    for (size_t i = 0; i < COUNT(process->sources); i++)
        if (process->sources[i] && pause)
            event_del(process->sources[i]);
        else if (process->sources[i])
            event_add(process->sources[i], NULL);
}

static void trim(Process *process) {
    output_trim(&process->output, KEPT_MAX, pace(process));
    /* Over the total, the oldest processes give way: first those that have exited. */
    for (int pass = 0; pass < 2; pass++)
        for (Process *other = processes_first(); other && output_total_memory() > KEPT_TOTAL_MAX;
             other = TAILQ_NEXT(other, link)) {
            size_t excess = output_total_memory() - KEPT_TOTAL_MAX;
            size_t memory = other->output.memory;
            if (other->exit || pass == 1)
                output_trim(&other->output, memory > excess ? memory - excess : 0, pace(other));
        }
}

static void close_source(struct event *source) {
    int fd = event_get_fd(source);
    event_free(source);
    close(fd);
}

/* Bytes read, 0 if there are none now, or -1 at the end. */
static ssize_t read_chunk(Process *process, size_t index) {
    int fd = event_get_fd(process->sources[index]);
    Chunk *chunk = xrealloc(NULL, sizeof *chunk + STREAM_CHUNK);
    ssize_t got = read(fd, chunk->bytes, STREAM_CHUNK);
    if (got <= 0) {
        free(chunk);
        if (got < 0 && errno == EAGAIN)
            return 0;
        /* Closing a terminal would hang it up. */
        if (process->terminal && !process->exit)
            event_del(process->sources[index]);
        else
            close_source(TAKE(process->sources[index]));
        return -1;
    }
    if (!process->is_bulk && process->output.end > (int64_t)(64 * KIB)) {
        process->is_bulk = true;
        fcntl(fd, F_SETPIPE_SZ, BULK_PIPE_SIZE);
    }
    chunk = xrealloc(chunk, sizeof *chunk + (size_t)got);
    chunk->length = (uint32_t)got;
    chunk->channel = index == 0 ? GUEST_STDOUT : GUEST_STDERR;
    output_append(&process->output, chunk);
    trim(process);
    condition_wake(&process->changed);
    return got;
}

static void on_readable(int fd, UNUSED short events, void *argument) {
    Process *process = argument;
    read_chunk(process, process->sources[1] && event_get_fd(process->sources[1]) == fd);
    regulate(process);
}

void capture_start(Process *process, int output, int errors) {
    const int fds[] = {output, errors};
    for (size_t i = 0; i < COUNT(fds) && fds[i] >= 0; i++) {
        process->sources[i] =
            event_new(loop_base(), fds[i], EV_READ | EV_PERSIST, on_readable, process);
        event_add(process->sources[i], NULL);
    }
}

/* Children left behind must not die of SIGPIPE. */
static void on_discardable(int fd, UNUSED short events, void *self) {
    static char sink[64 * KIB];
    ssize_t got = read(fd, sink, sizeof sink);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_source(self);
}

void capture_finish(Process *process) {
    for (size_t i = 0; i < COUNT(process->sources); i++) {
        /* A child may go on writing, so stop after more than any pipe holds. */
        ssize_t got = 1;
        for (size_t total = 0; process->sources[i] && got > 0 && total <= MIB; total += (size_t)got)
            got = read_chunk(process, i);
        struct event *source = TAKE(process->sources[i]);
        if (source && process->terminal) {
            close_source(source);
        } else if (source) {
            event_del(source);
            event_assign(source, loop_base(), event_get_fd(source), EV_READ | EV_PERSIST,
                         on_discardable, source);
            event_add(source, NULL);
        }
    }
}

void capture_free(Process *process) {
    if (process->grace)
        event_free(process->grace);
    output_trim(&process->output, 0, process->output.end);
}

void reader_join(Reader *reader, Process *process, int64_t offset) {
    *reader = (Reader){.process = process};
    LIST_INSERT_HEAD(&process->readers, reader, link);
    if (process->grace)
        evtimer_del(process->grace);
    reader_advance(reader, offset);
}

void reader_advance(Reader *reader, int64_t offset) {
    reader->offset = offset;
    regulate(reader->process);
}

static void on_grace_over(UNUSED int fd, UNUSED short events, void *process) {
    regulate(process);
}

void reader_leave(Reader *reader) {
    Process *process = reader->process;
    LIST_REMOVE(reader, link);
    if (process->exit)
        return;
    if (process->transient)
        process_kill(process, SIGKILL);
    if (LIST_EMPTY(&process->readers)) {
        /* A dropped connection is usually followed by a new one: lose nothing meanwhile. */
        if (!process->grace)
            process->grace = evtimer_new(loop_base(), on_grace_over, process);
        process->left_at = reader->offset;
        evtimer_add(process->grace, &(struct timeval){.tv_sec = GRACE_SECONDS});
    }
    regulate(process);
}
