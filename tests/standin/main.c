/* Plays the node for `airlock serve --role control`, so that the APIs can be tested without VMs.
 * Each sandbox is the real agent in namespaces, with loopback as its only network and no limit on
 * its CPU or memory. That is no security boundary, and this program is no part of the product.
 *
 *     airlock-standin --data-dir FOLDER */
#include "base/file.h"
#include "base/socket.h"
#include "base/text.h"
#include "tests/standin/guest_side.h"
#include "tests/standin/guests.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NODE_ID "node_00000000-0000-7000-8000-000000000000"
#define DIGEST "sha256:0000000000000000000000000000000000000000000000000000000000000000"
#define MEMORY_MIB 65536

static int report_failures(Stream *stream, Error *error) {
    for (Guest *guest = guests_first(); guest; guest = LIST_NEXT(guest, link)) {
        if (!guest->has_failed || guest->was_reported)
            continue;
        guest->was_reported = true;
        TRY(stream_send_packed(stream, error, "{s:s, s:s, s:s, s:s}", "event", "failed", "sandbox",
                               guest->id, "reason", "guest_panic", "message", "the agent ended"));
        return 0;
    }
    return condition_wait(&guests_changed, FOREVER);
}

static int serve_watch(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *error) {
    for (Guest *guest = guests_first(); guest; guest = LIST_NEXT(guest, link)) {
        guest->was_reported = false;
        TRY(stream_send_packed(stream, error, "{s:s, s:s}", "event", "sandbox", "sandbox",
                               guest->id));
    }
    TRY(stream_send_packed(stream, error, "{s:s, s:s, s:i}", "event", "status", "node", NODE_ID,
                           "memory_mib", MEMORY_MIB));
    for (;;)
        TRY(report_failures(stream, error));
}

static int serve_create(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    TRY(guest_create(request, error));
    return stream_send_packed(stream, error, "{s:s}", "digest", DIGEST);
}

static int serve_destroy(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    Guest *guest = guest_find(json_get_string(request, "sandbox"));
    if (guest)
        guest_destroy(guest);
    return stream_send_packed(stream, error, "{}");
}

static int serve_agent(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    Guest *guest = guest_find(json_get_string(request, "sandbox"));
    AUTO_STREAM Stream *inner = NULL;
    int result = guest ? mux_open(guest->mux, json_object_get(request, "request"), &inner, error)
                       : -ENOTCONN;
    if (result >= 0)
        result = stream_relay(stream, inner, error);
    if (result != -ENOTCONN)
        return result;
    error_describe(error, EHOSTDOWN, NULL, "the sandbox is not running");
    error_set_reason(error, "sandbox_not_running");
    return -EHOSTDOWN;
}

static int serve_describe(UNUSED void *context, Stream *stream, UNUSED json_t *request,
                          Error *error) {
    int count = 0;
    for (Guest *guest = guests_first(); guest; guest = LIST_NEXT(guest, link))
        count++;
    return stream_send_packed(
        stream, error, "{s:s, s:s, s:s, s:b, s:i, s:i, s:i, s:i, s:i, s:i, s:i}", "driver",
        "stand-in", "accelerator", "none", "version", "0", "ready", true, "memory_mib", MEMORY_MIB,
        "sandboxes", count, "slots", 0, "pooled", 0, "warm", 0, "slot_misses", 0, "pool_misses", 0);
}

static int serve_template(UNUSED void *context, Stream *stream, UNUSED json_t *request,
                          Error *error) {
    return stream_send_packed(stream, error, "{s:{s:s, s:i, s:i, s:[]}}", "built", "digest", DIGEST,
                              "size_bytes", 1, "built_at", 1, "snapshots");
}

/* There is no gateway to tell. */
static int serve_egress(UNUSED void *context, Stream *stream, UNUSED json_t *request,
                        Error *error) {
    return stream_send_packed(stream, error, "{}");
}

static int serve_control(void *context, Stream *stream, json_t *request, Error *error) {
    static const StreamRoute routes[] = {
        {"watch", serve_watch},    {"create", serve_create},     {"destroy", serve_destroy},
        {"agent", serve_agent},    {"describe", serve_describe}, {"template", serve_template},
        {"egress.", serve_egress},
    };
    return stream_dispatch(routes, COUNT(routes), context, stream, request, error);
}

typedef struct Standin {
    const char *data_dir;
    Error error;
} Standin;

static void on_stop_signal(UNUSED int signal, UNUSED short events, void *task) {
    task_cancel(task);
}

static void run(void *argument) {
    Standin *standin = argument;
    AUTO_FREE char *path = xasprintf("%s/node.sock", standin->data_dir);
    unlink(path);
    AUTO_CLOSE int listener = unix_listen(path, &standin->error);
    if (listener < 0)
        return;
    event_add(evsignal_new(loop_base(), SIGTERM, on_stop_signal, task_current()), NULL);
    event_add(evsignal_new(loop_base(), SIGINT, on_stop_signal, task_current()), NULL);
    for (int fd; (fd = socket_accept(listener, FOREVER, NULL)) >= 0;) {
        Mux *mux = mux_new(
            fd, &(MuxOptions){.handler = serve_control, .greet = true, .streams_max = 65536});
        mux_wait(mux, NULL);
        mux_free(mux);
    }
    while (guests_first())
        guest_destroy(guests_first());
    unlink(path);
}

int main(int count, char **arguments) {
    signal(SIGPIPE, SIG_IGN);
    Standin standin = {0};
    if (count == 4 && text_equal(arguments[1], GUEST_SIDE_FLAG)) {
        guest_side_run(arguments[2], arguments[3], &standin.error);
    } else if (count == 3 && text_equal(arguments[1], "--data-dir")) {
        standin.data_dir = arguments[2];
        AUTO_FREE char *mounts = xasprintf("%s/standin", standin.data_dir);
        if (guests_init(mounts, &standin.error) == 0)
            loop_run(run, &standin);
    } else {
        error_describe(&standin.error, EINVAL, NULL, "usage: airlock-standin --data-dir FOLDER");
    }
    if (standin.error.code < 0)
        fprintf(stderr, "airlock-standin: %s\n", standin.error.message);
    return standin.error.code < 0;
}
