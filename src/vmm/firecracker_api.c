#include "vmm/firecracker_api.h"

#include "base/socket.h"
#include "base/text.h"

#include <inttypes.h>
#include <llhttp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct FirecrackerApi {
    char *socket_path;
    int fd;
    Lock lock;
};

typedef struct Reply {
    int status; /* 0 until the reply is whole */
    size_t length;
    char body[FIRECRACKER_REPLY_MAX];
} Reply;

FirecrackerApi *firecracker_api_new(const char *socket_path) {
    FirecrackerApi *api = NEW(FirecrackerApi);
    api->socket_path = xstrdup(socket_path);
    api->fd = -1;
    return api;
}

void firecracker_api_free(FirecrackerApi *api) {
    if (!api)
        return;
    close_at(&api->fd);
    free(api->socket_path);
    free(api);
}

static int on_begin(llhttp_t *parser) {
    const Reply *reply = parser->data;
    return reply->status ? -1 : 0; /* one request has one reply */
}

/* The body fits, as no more than its buffer's size is ever parsed. */
static int on_body(llhttp_t *parser, const char *bytes, size_t length) {
    Reply *reply = parser->data;
    memcpy(reply->body + reply->length, bytes, length);
    reply->length += length;
    return 0;
}

static int on_complete(llhttp_t *parser) {
    Reply *reply = parser->data;
    reply->status = parser->status_code;
    return reply->status < 200 ? -1 : 0;
}

static int receive_reply(int fd, Deadline deadline, Reply *reply, Error *error) {
    static const llhttp_settings_t callbacks = {
        .on_message_begin = on_begin, .on_body = on_body, .on_message_complete = on_complete};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &callbacks);
    parser.data = reply;
    for (size_t total = 0; !reply->status;) {
        char bytes[4 * KIB];
        ssize_t got = fd_receive(fd, bytes, sizeof bytes, deadline, error);
        if (got <= 0)
            return got < 0 ? (int)got : -ECONNRESET;
        total += (size_t)got;
        if (total > sizeof reply->body)
            return error_set(error, EPROTO, "it is longer than %zu bytes", sizeof reply->body);
        if (llhttp_execute(&parser, bytes, (size_t)got) != HPE_OK)
            return error_set(error, EPROTO, "it is not one HTTP response");
    }
    return 0;
}

static int exchange(int fd, const char *request, const json_t *body, Deadline deadline,
                    Reply *reply, Error *error) {
    AUTO_FREE char *content = body ? json_print(body) : NULL;
    AUTO_FREE char *message = content
                                  ? xasprintf("%s HTTP/1.1\r\nContent-Type: application/json\r\n"
                                              "Content-Length: %zu\r\n\r\n%s",
                                              request, strlen(content), content)
                                  : xasprintf("%s HTTP/1.1\r\n\r\n", request);
    TRY(fd_send(fd, message, strlen(message), deadline, error));
    return receive_reply(fd, deadline, reply, error);
}

static int explain_break(int result, const char *request, int64_t timeout_ms, Error *error) {
    switch (result) {
    case -ECANCELED:
        return result;
    case -ETIMEDOUT:
        return error_set(error, ETIMEDOUT, "Firecracker did not answer %s within %" PRId64 " ms",
                         request, timeout_ms);
    case -EPROTO:
        return error_wrap(error, result, "Firecracker sent a bad reply to %s", request);
    default:
        return error_set(error, EIO, "Firecracker closed the connection during %s", request);
    }
}

static int read_reply(const Reply *reply, const char *request, json_t **ret_reply, Error *error) {
    json_auto_t *content = NULL;
    if (reply->length > 0)
        json_parse(reply->body, reply->length, &content, NULL);
    if (reply->status != 200 && reply->status != 204) {
        const char *fault = json_get_string(content, "fault_message");
        error_describe(error, EIO, NULL, "Firecracker refused %s with status %d: %s", request,
                       reply->status, fault ? fault : "it gave no reason");
        error_set_reason(error, "vmm_refusal");
        return -EIO;
    }
    if (!ret_reply)
        return 0;
    if (!json_is_object(content))
        return error_set(error, EPROTO, "Firecracker's reply to %s is not a JSON object", request);
    *ret_reply = TAKE(content);
    return 0;
}

int firecracker_api_call(FirecrackerApi *api, const char *request, json_t *body, int64_t timeout_ms,
                         json_t **ret_reply, Error *error) {
    json_auto_t *owned = body;
    HOLD_LOCK(&api->lock);
    if (api->fd < 0)
        api->fd = unix_connect(api->socket_path, NULL);
    if (api->fd < 0)
        return error_set(error, ENOTCONN, "Firecracker does not listen for %s: %s", request,
                         strerror(-api->fd));
    AUTO_FREE Reply *reply = NEW(Reply);
    int result = exchange(api->fd, request, owned, deadline_in(timeout_ms), reply, error);
    if (result < 0) {
        /* A late reply must not be taken for that of the next request. */
        close_at(&api->fd);
        return explain_break(result, request, timeout_ms, error);
    }
    return read_reply(reply, request, ret_reply, error);
}

/* One byte at a time, because the guest's own bytes may follow at once. */
static int receive_line(int fd, char *line, size_t size, Deadline deadline, Error *error) {
    for (size_t length = 0; length < size; length++) {
        ssize_t got = fd_receive(fd, &line[length], 1, deadline, error);
        if (got <= 0)
            return got < 0 ? (int)got : -ECONNRESET;
        if (line[length] == '\n') {
            line[length] = '\0';
            return 0;
        }
    }
    return -EPROTO;
}

int firecracker_vsock_dial(const char *socket_path, int port, Deadline deadline, Error *error) {
    AUTO_CLOSE int fd = unix_connect(socket_path, NULL);
    if (fd < 0)
        return error_set(error, fd == -EAGAIN ? ECONNREFUSED : EIO,
                         "cannot reach Firecracker's vsock device: %s", strerror(-fd));
    char line[24];
    int length = snprintf(line, sizeof line, "CONNECT %d\n", port);
    int result = fd_send(fd, line, (size_t)length, deadline, error);
    if (result == 0)
        result = receive_line(fd, line, sizeof line, deadline, error);
    if (result == -ECONNRESET || result == -EPIPE)
        return error_set(error, ECONNREFUSED, "nothing listens on the guest's vsock port %d", port);
    if (result < 0 && result != -EPROTO)
        return result;

    const char *host_port = result == 0 ? text_after(line, "OK ") : NULL;
    int64_t number;
    if (!host_port || !text_to_integer(host_port, 0, UINT32_MAX, &number))
        return error_set(error, EPROTO, "Firecracker's vsock device sent a bad greeting");
    return take_fd(&fd);
}
