#include "node/link.h"

#include "base/log.h"
#include "base/socket.h"

#include <stdlib.h>
#include <unistd.h>

#define LINK_STREAMS_MAX 65536

typedef struct Connection {
    Mux *mux;
    bool is_greeted; /* the greeting would break a stream opened before it */
    LIST_ENTRY(Connection) link;
} Connection;

static char *path;
static int listener = -1;
static StreamHandler *serve;
static Task *acceptor;
static LIST_HEAD(, Connection) connections; /* newest first */
static size_t connection_tasks;
static Condition changed;

static void keep_connection(void *argument) {
    AUTO_FREE Connection *connection = argument;
    mux_wait(connection->mux, NULL);
    LIST_REMOVE(connection, link);
    mux_free(connection->mux);
    connection_tasks--;
    condition_wake(&changed);
}

static int on_request(void *context, Stream *stream, json_t *request, Error *error) {
    Connection *connection = context;
    connection->is_greeted = true;
    condition_wake(&changed);
    return serve(NULL, stream, request, error);
}

static void keep_accepting(UNUSED void *unused) {
    while (!task_is_cancelled()) {
        Error error;
        int fd = socket_accept(listener, FOREVER, &error);
        if (fd < 0) {
            if (task_sleep(1000) == 0)
                log_warning("%s", error.message);
            continue;
        }
        Connection *connection = NEW(Connection);
        connection->mux = mux_new(fd, &(MuxOptions){.handler = on_request,
                                                    .context = connection,
                                                    .greet = true,
                                                    .streams_max = LINK_STREAMS_MAX});
        LIST_INSERT_HEAD(&connections, connection, link);
        connection_tasks++;
        task_detach(keep_connection, connection);
    }
}

int link_listen(const char *socket_path, StreamHandler *handler, Error *error) {
    TRY(listener = unix_listen(socket_path, error));
    path = xstrdup(socket_path);
    serve = handler;
    acceptor = task_start(keep_accepting, NULL);
    return 0;
}

void link_stop(void) {
    TASK_SHIELD;
    task_stop(TAKE(acceptor));
    close_at(&listener);
    if (path)
        unlink(path);
    free(TAKE(path));
    Error stopped;
    error_describe(&stopped, ENOTCONN, NULL, "the node is stopping");
    Connection *connection;
    LIST_FOREACH (connection, &connections, link) {
        mux_fail(connection->mux, &stopped);
    }
    while (connection_tasks > 0)
        condition_wait(&changed, FOREVER);
}

int link_open(const json_t *request, Deadline deadline, Stream **ret, Error *error) {
    for (;;) {
        const Connection *newest = LIST_FIRST(&connections);
        if (newest && newest->is_greeted && !mux_has_failed(newest->mux))
            return mux_open(newest->mux, request, ret, error);
        int result = condition_wait(&changed, deadline);
        if (result < 0)
            return error_set(error, result == -ECANCELED ? ECANCELED : ENOTCONN,
                             "control is not connected");
    }
}

int link_call(const json_t *request, Deadline deadline, json_t **ret, Error *error) {
    AUTO_STREAM Stream *stream = NULL;
    TRY(link_open(request, deadline, &stream, error));
    return stream_receive_message(stream, deadline, ret, error);
}
