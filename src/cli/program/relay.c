#include "cli/program/relay.h"

#include "api/native/attach_frame.h"
#include "base/offload.h"
#include "base/text.h"
#include "cli/program/terminal.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_MS 15000
#define RECONNECT_PATIENCE_MS 30000
#define RECONNECT_PAUSE_MAX_MS 1000
#define GATHERED_MAX (16 * MIB)
/* The id that stands before all output. Sending it also lets a connection replace a lost one. */
#define FIRST_EVENT_ID (INT64_C(1) << 52)

typedef struct Write {
    int fd;
    const char *bytes;
    size_t length;
} Write;

/* Our standard streams are shared with other processes, so they stay blocking, on a thread. */
static int write_all(void *argument) {
    for (Write *left = argument; left->length > 0;) {
        ssize_t written = write(left->fd, left->bytes, left->length);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return -errno;
        if (written < 0) {
            poll(&(struct pollfd){.fd = left->fd, .events = POLLOUT}, 1, -1);
            continue;
        }
        left->bytes += written;
        left->length -= written;
    }
    return 0;
}

static int write_output(Relay *relay, int fd, const AttachFrame *frame, Error *error) {
    const char *bytes = frame->data;
    size_t length = frame->data_length;
    if (!bytes)
        return error_set(error, EPROTO, "the server sent malformed output");
    struct evbuffer *gathered = relay->gathered[fd == STDERR_FILENO];
    if (gathered) {
        size_t room = GATHERED_MAX - evbuffer_get_length(gathered);
        relay->truncated |= length > room;
        return evbuffer_add(gathered, bytes, length < room ? length : room);
    }
    relay->writing_since = clock_monotonic_ms();
    int result = offload(write_all, &(Write){fd, bytes, length});
    relay->writing_since = 0;
    if (result >= 0)
        return 0;
    relay_signal(relay, SIGKILL, NULL);
    return error_set(error, result == -EPIPE ? EPIPE : EIO, "cannot write the output: %s",
                     strerror(-result));
}

static int note_error(Relay *relay, const json_t *frame, Error *error) {
    const char *code = json_get_string(frame, "code");
    int number = json_get_bool(frame, "retryable") ? ENOTCONN
                 : text_equal(code, "not_found")   ? ENOENT
                 : text_equal(code, "forbidden")   ? EACCES
                 : text_equal(code, "conflict")    ? EBUSY
                                                   : EIO;
    client_describe_failure(number, frame, &relay->complaint);
    if (json_get_integer(frame, "seq") == 0 || relay->input_refused)
        return 0;
    /* The input is sent again on the next connection. */
    if (number == ENOTCONN)
        return error_copy(error, &relay->complaint);
    /* The program may close its input or exit; any other failure has lost some of it. */
    relay->input_refused = true;
    if (number == EBUSY || number == ENOENT)
        return 0;
    return error_set(error, EIO, "cannot send the input: %s", relay->complaint.message);
}

static int handle_frame(Relay *relay, const AttachFrame *frame, Error *error) {
    const char *type = frame->type;
    const json_t *fields = frame->fields;
    if (json_get_integer(fields, "id") > 0)
        relay->last_event_id = json_get_integer(fields, "id");
    if (text_equal(type, "stdout"))
        return write_output(relay, STDOUT_FILENO, frame, error);
    if (text_equal(type, "stderr"))
        return write_output(relay, STDERR_FILENO, frame, error);
    if (text_equal(type, "error"))
        return note_error(relay, fields, error);
    if (text_equal(type, "closed") && text_equal(json_get_string(fields, "reason"), "error"))
        return error_negative(error_copy(error, &relay->complaint));
    if (text_equal(type, "closed"))
        return error_set(error, EIO, "the server ended the session");

    if (text_equal(type, "input_accepted")) {
        relay_input_acknowledged(relay, json_get_integer(fields, "seq"));
    } else if (text_equal(type, "resync_required")) {
        relay->truncated = true;
    } else if (text_equal(type, "process_started")) {
        relay->started = true;
        relay->process_id = id_from(json_get_string(fields, "process_id"));
    } else if (text_equal(type, "process_exited")) {
        relay->exited = true;
        relay->exit_code = (int)(json_get_integer(fields, "exit_code") & 0xff);
        TEXT_COPY(relay->status, json_get_string(fields, "status"));
    }
    return 0;
}

int relay_send(Relay *relay, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *frame = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    AUTO_FREE char *text = json_print(frame);
    return websocket_send_text(relay->socket, text, NULL);
}

int relay_signal(Relay *relay, int signal, Error *error) {
    AUTO_FREE char *path =
        api_path("/v1/sandboxes/%s/processes/%s:signal", relay->sandbox_id, relay->process_id.text);
    json_auto_t *body = json_pack("{s:i}", "signal", signal);
    return client_call(relay->client, "POST", path, body, NULL, error);
}

static int connection_lost(Error *error) {
    return error_set(error, ENOTCONN, "lost the connection to the server: %s", error->message);
}

/* The key goes in the first frame, so that every refusal comes as a frame with its details. */
static int dial(Relay *relay, Error *error) {
    char last_id[24];
    snprintf(last_id, sizeof last_id, "%" PRId64, relay->last_event_id);
    CLEANUP(http_fields_clear) HttpFields fields = {0};
    http_fields_add(&fields, "Last-Event-ID", last_id);
    AUTO_FREE char *url =
        xasprintf("%s/v1/sessions/%s/attach", client_url(relay->client), relay->session_id.text);
    const HttpDial request = {
        .url = url, .fields = &fields, .ca_file = client_ca_file(relay->client)};
    int result =
        websocket_connect(&request, deadline_in(CONNECT_TIMEOUT_MS), &relay->socket, error);
    if (result < 0)
        return result == -EINVAL || result == -ENOENT ? result : connection_lost(error);
    relay_send(relay, "{s:s, s:s}", "type", "attach", "token", client_key(relay->client));
    return 0;
}

/* Each attach that succeeds renews *patience, once it ends. */
static int receive_frames(Relay *relay, Deadline *patience, Error *error) {
    AUTO_TASK Task *input = NULL;
    while (!relay->exited) {
        WebSocketMessage message;
        int result = websocket_receive(relay->socket, &message, error);
        if (input)
            *patience = deadline_in(RECONNECT_PATIENCE_MS);
        if (result <= 0)
            return result < 0 ? connection_lost(error)
                              : error_set(error, EIO, "another client took the session over");
        AUTO_ATTACH_FRAME frame = {0};
        TRY(attach_frame_parse(message.bytes, message.length, &frame, error));
        TRY(handle_frame(relay, &frame, error));
        condition_wake(&relay->changed);
        if (!input && text_equal(frame.type, "process_started"))
            input = task_start(relay_input, relay);
    }
    return 0;
}

static int run_connection(Relay *relay, Deadline *patience, Error *error) {
    TRY(dial(relay, error));
    int result = receive_frames(relay, patience, error);
    websocket_free(TAKE(relay->socket));
    return result;
}

int relay_run(Relay *relay, Error *error) {
    relay->last_event_id = FIRST_EVENT_ID;
    relay->unacknowledged = evbuffer_new();
    AUTO_TASK Task *signals = task_start(relay_signals, relay);
    if (relay->terminal)
        terminal_make_raw();
    Deadline patience = deadline_in(RECONNECT_PATIENCE_MS);
    int result;
    while ((result = run_connection(relay, &patience, error)) == -ENOTCONN &&
           clock_monotonic_ms() < patience) {
        int64_t down_ms = RECONNECT_PATIENCE_MS - (patience - clock_monotonic_ms());
        task_sleep(down_ms < RECONNECT_PAUSE_MAX_MS ? 10 + down_ms / 2 : RECONNECT_PAUSE_MAX_MS);
    }
    terminal_restore();
    return result;
}

void relay_done(Relay *relay) {
    struct evbuffer *buffers[] = {relay->unacknowledged, relay->gathered[0], relay->gathered[1]};
    for (size_t i = 0; i < COUNT(buffers); i++)
        if (buffers[i])
            evbuffer_free(buffers[i]);
}
