/* Sends our standard input. A frame's seq is the offset of its end, so an acknowledgement says how
 * much has arrived; frames that carry no input have seq 0. */
#include "base/encoding.h"
#include "cli/program/relay.h"
#include "cli/program/terminal.h"

#include <poll.h>
#include <unistd.h>

#define CHUNK_BYTES (128 * KIB)
#define WINDOW_BYTES (4 * CHUNK_BYTES)
#define KEEP_ALIVE_MS 20000
#define BACKGROUND_POLL_MS 250

void relay_input_acknowledged(Relay *relay, int64_t offset) {
    if (offset <= relay->acknowledged)
        return;
    evbuffer_drain(relay->unacknowledged, offset - relay->acknowledged);
    relay->acknowledged = offset;
}

static bool input_is_ready(void) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

/* Reading our terminal from the background would stop this process. */
static bool is_in_background(void) {
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static int read_input(Relay *relay, char *chunk, Deadline deadline) {
    TRY(input_is_ready() ? task_yield() : task_wait_fd(STDIN_FILENO, EV_READ, deadline));
    if (is_in_background())
        return task_sleep(BACKGROUND_POLL_MS);
    ssize_t length =
        input_is_ready() ? read(STDIN_FILENO, chunk, CHUNK_BYTES) : (errno = EAGAIN, -1);
    if (length > 0)
        return evbuffer_add(relay->unacknowledged, chunk, length);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    relay->input_ended = true;
    /* A terminal cannot be closed from this side. Its user would press Ctrl-D. */
    return relay->terminal ? evbuffer_add(relay->unacknowledged, "\x04", 1) : 0;
}

static int send_chunk(Relay *relay, char *chunk, int64_t *sent) {
    struct evbuffer_ptr from;
    evbuffer_ptr_set(relay->unacknowledged, &from, *sent - relay->acknowledged, EVBUFFER_PTR_SET);
    ssize_t length = evbuffer_copyout_from(relay->unacknowledged, &from, chunk, CHUNK_BYTES);
    if (length <= 0)
        return -EIO;
    AUTO_FREE char *text = base64_encode(chunk, length);
    AUTO_FREE char *frame =
        xasprintf("{\"type\":\"input\",\"offset\":%lld,\"seq\":%lld,\"data_base64\":\"%s\"}",
                  (long long)*sent, (long long)*sent + length, text);
    *sent += length;
    return websocket_send_text(relay->socket, frame, NULL);
}

static int send_size(Relay *relay) {
    json_auto_t *size = terminal_size();
    relay->resized = false;
    return relay_send(relay, "{s:s, s:O, s:O}", "type", "resize", "cols",
                      json_object_get(size, "cols"), "rows", json_object_get(size, "rows"));
}

static void send_sizes(void *argument) {
    Relay *relay = argument;
    /* It may have changed while there was no connection. */
    relay->resized = true;
    while ((relay->resized ? send_size(relay) : condition_wait(&relay->changed, FOREVER)) >= 0)
        continue;
}

void relay_input(void *argument) {
    Relay *relay = argument;
    AUTO_TASK Task *sizes = relay->terminal ? task_start(send_sizes, relay) : NULL;
    AUTO_FREE char *chunk = xrealloc(NULL, CHUNK_BYTES);
    int64_t sent = relay->acknowledged;
    bool closed = relay->terminal;
    for (int result = 0; result >= 0;) {
        size_t queued = evbuffer_get_length(relay->unacknowledged);
        bool is_wanted = !relay->input_refused;
        if (is_wanted && sent < relay->acknowledged + (int64_t)queued) {
            result = send_chunk(relay, chunk, &sent);
        } else if (is_wanted && relay->input_ended && !closed) {
            closed = true;
            result = relay_send(relay, "{s:s, s:i}", "type", "close_stdin", "seq", 0);
        } else if (is_wanted && !relay->input_ended && queued < WINDOW_BYTES) {
            result = read_input(relay, chunk, deadline_in(KEEP_ALIVE_MS));
        } else {
            result = condition_wait(&relay->changed, deadline_in(KEEP_ALIVE_MS));
        }
        if (result == -ETIMEDOUT)
            result = relay_send(relay, "{s:s, s:i}", "type", "heartbeat", "seq", 0);
    }
}
