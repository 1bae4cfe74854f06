#include "control/nodes.h"

#include "base/log.h"
#include "base/socket.h"
#include "base/text.h"
#include "control/egress.h"
#include "store/db.h"

#include <inttypes.h>
#include <stdlib.h>

#define RECONNECT_MS 20
#define NODE_STREAMS_MAX 65536
#define CREATING_WAIT_MS 45000

typedef struct Node {
    char *socket_path;
    const NodeObserver *observer;
    Task *task;
    Mux *mux;       /* while connected */
    json_t *status; /* the latest, once the node's sandboxes have been reconciled */
} Node;
static Node node;

static int serve_node(void *context, Stream *stream, json_t *request, Error *error) {
    static const StreamRoute routes[] = {{"egress.", egress_serve}};
    return stream_dispatch(routes, COUNT(routes), context, stream, request, error);
}

static int take_event(json_t *event, json_t *held, Error *error) {
    const char *kind = json_get_string(event, "event");
    const char *sandbox_id = json_get_string(event, "sandbox");
    if (text_equal(kind, "sandbox"))
        return json_object_set_new(held, sandbox_id, json_true());
    if (text_equal(kind, "failed"))
        return node.observer->on_sandbox_failed(sandbox_id, json_get_string(event, "reason"),
                                                json_get_string(event, "message"), error);
    if (!text_equal(kind, "status"))
        return 0;
    if (!node.status)
        TRY(node.observer->on_connected(json_get_string(event, "node"), held, error));
    json_decref(node.status);
    node.status = json_incref(event);
    return 0;
}

static int watch(Error *error) {
    json_auto_t *request = json_pack("{ss ss*}", "op", "watch", "ca", egress_ca_certificate());
    json_auto_t *held = json_object();
    AUTO_STREAM Stream *stream = NULL;
    TRY(mux_open(node.mux, request, &stream, error));
    for (;;) {
        json_auto_t *event = NULL;
        TRY(stream_receive_message(stream, FOREVER, &event, error));
        TRY(take_event(event, held, error));
    }
}

static void stay_connected(UNUSED void *unused) {
    static const MuxOptions options = {
        .dialed = true, .greet = true, .handler = serve_node, .streams_max = NODE_STREAMS_MAX};
    do {
        int fd = unix_connect(node.socket_path, NULL);
        if (fd < 0)
            continue;
        Error error = {0};
        node.mux = mux_new(fd, &options);
        if (watch(&error) != -ECANCELED)
            log_info("lost the node: %s", error.message);
        json_decref(TAKE(node.status));
        error_describe(&error, ENOTCONN, NULL, "the connection to the node was lost");
        mux_fail(node.mux, &error);
        mux_free(TAKE(node.mux));
    } while (task_sleep(RECONNECT_MS) == 0);
}

void nodes_start(const char *socket_path, const NodeObserver *observer) {
    node = (Node){.socket_path = xstrdup(socket_path), .observer = observer};
    node.task = task_start(stay_connected, NULL);
}

void nodes_stop(void) {
    task_stop(TAKE(node.task));
    free(TAKE(node.socket_path));
}

int nodes_open(const json_t *request, Stream **ret, Error *error) {
    if (!node.mux)
        return error_set(error, ENOTCONN, "no node is connected; try again shortly");
    return mux_open(node.mux, request, ret, error);
}

int nodes_call(json_t *request, json_t **ret, Error *error) {
    AUTO_STREAM Stream *stream = NULL;
    TRY(nodes_open(request, &stream, error));
    return stream_receive_message(stream, deadline_in(NODE_CALL_TIMEOUT_MS), ret, error);
}

int node_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error) {
    json_object_set_new(request, "sandbox", json_string(sandbox->id.text));
    return nodes_open(request, ret, error);
}

int node_call(const Sandbox *sandbox, json_t *request, json_t **ret, Error *error) {
    json_object_set_new(request, "sandbox", json_string(sandbox->id.text));
    return nodes_call(request, ret, error);
}

int agent_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error) {
    if (!request)
        return error_set(error, EINVAL, "the request holds text that is not UTF-8");
    TRY(sandbox_await_running(sandbox, deadline_in(CREATING_WAIT_MS), error));
    json_auto_t *envelope = json_pack("{ss sO}", "op", "agent", "request", request);
    return node_open(sandbox, envelope, ret, error);
}

int agent_call(const Sandbox *sandbox, json_t *request, Deadline deadline, json_t **ret,
               Error *error) {
    AUTO_STREAM Stream *stream = NULL;
    TRY(agent_open(sandbox, request, &stream, error));
    int result = stream_receive_message(stream, deadline, ret, error);
    return result == -ETIMEDOUT ? error_set(error, ETIMEDOUT, "the guest did not answer in time")
                                : result;
}

int nodes_check_ready(Error *error) {
    const char *waiting_for =
        node.status ? json_get_string(node.status, "waiting_for") : "its node";
    return waiting_for ? error_set(error, EAGAIN, "the server is waiting for %s", waiting_for) : 0;
}

const char *nodes_template_digest(const Template *template) {
    return json_get_string(json_object_get(node.status, "digests"), template->name);
}

static int promised_memory(int64_t *ret_mib, Error *error) {
    json_auto_t *groups = NULL;
    TRY(db_query(&groups, error,
                 "SELECT template_name, memory_mib, COUNT(*) AS count FROM sandboxes "
                 "WHERE state IN ('creating', 'running') GROUP BY template_name, memory_mib",
                 ""));
    *ret_mib = 0;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const Template *template = template_find(json_get_string(group, "template_name"));
        Shape shape = {.memory_mib = (int)json_get_integer(group, "memory_mib")};
        shape = template ? template_shape(template, &shape) : shape;
        *ret_mib += shape.memory_mib * json_get_integer(group, "count");
    }
    return 0;
}

int nodes_place(const Shape *shape, Id *ret_node_id, Error *error) {
    int64_t promised;
    TRY(promised_memory(&promised, error));
    TRY(nodes_check_ready(error));
    int64_t capacity = json_get_integer(node.status, "memory_mib");
    if (promised + shape->memory_mib > capacity)
        return error_set(error, ENOMEM,
                         "not enough memory for a sandbox of %d MiB: others hold %" PRId64
                         " of this host's %" PRId64
                         " MiB; delete some, or raise AIRLOCK_MEMORY_MIB",
                         shape->memory_mib, promised, capacity);
    *ret_node_id = id_from(json_get_string(node.status, "node"));
    return 0;
}

int nodes_describe(json_t **ret, Error *error) {
    json_auto_t *request = json_pack("{ss}", "op", "describe");
    return nodes_call(request, ret, error);
}
