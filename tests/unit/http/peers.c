#include "tests/unit/http/peers.h"

#include "base/socket.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static void on_request(void *context, HttpStream *stream) {
    Peer *peer = context;
    assert_true(peer->stream_count < PEER_STREAMS_MAX);
    peer->streams[peer->stream_count++] = stream;
}

static void on_ended(void *context, const Error *cause) {
    Peer *peer = context;
    peer->has_ended = true;
    if (cause)
        peer->cause = *cause;
}

static void start_on(Peer *peer, int fd, HttpOptions options) {
    options.ended = on_ended;
    options.context = peer;
    peer->connection = http_connection_new(transport_new(fd), &options);
}

int peer_start_client(Peer *peer, HttpOptions options) {
    int pair[2];
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    start_on(peer, pair[0], options);
    return pair[1];
}

int peer_start_server(Peer *peer, HttpOptions options) {
    options.request = on_request;
    return peer_start_client(peer, options);
}

void peers_connect(Peer *client, Peer *server, HttpOptions options) {
    start_on(client, peer_start_server(server, options), (HttpOptions){.version = options.version});
}

HttpStream *peer_request(Peer *client, HttpHead head) {
    head.method = head.method ? head.method : head.has_body ? "POST" : "GET";
    head.target = head.target ? head.target : "/";
    head.authority = head.authority ? head.authority : "example.test";
    on_request(client, http_connection_request(client->connection, &head));
    return client->streams[client->stream_count - 1];
}

void peer_done(Peer *peer) {
    http_connection_free(peer->connection);
    for (size_t i = 0; i < peer->stream_count; i++)
        http_stream_close(peer->streams[i]);
}

void settle(void) {
    for (int turn = 0; turn < 16; turn++)
        task_yield();
}

void send_text(int fd, const char *text) {
    Error error;
    assert_ok(fd_send(fd, text, strlen(text), deadline_in(PATIENCE_MS), &error));
    settle();
}

static char *take_text(struct evbuffer *buffer) {
    size_t length = evbuffer_get_length(buffer);
    char *text = xcalloc(1, length + 1);
    evbuffer_remove(buffer, text, length);
    evbuffer_free(buffer);
    return text;
}

char *receive_text(int fd) {
    struct evbuffer *all = evbuffer_new();
    do
        settle();
    while (evbuffer_read(all, fd, -1) > 0);
    return take_text(all);
}

static bool collect(HttpStream *stream, struct evbuffer *all) {
    evbuffer_add_buffer(all, http_stream_body(stream));
    http_stream_consumed(stream);
    return http_stream_received_all(stream) || http_stream_error(stream);
}

char *receive_body(HttpStream *stream) {
    struct evbuffer *all = evbuffer_new();
    AWAIT(collect(stream, all));
    assert_true(http_stream_received_all(stream));
    return take_text(all);
}
