/* A server must notice that a client is gone even while it reads nothing from it. */
#include "base/socket.h"
#include "http/tcp.h"
#include "tests/unit/http/peers.h"

#include <sys/socket.h>
#include <unistd.h>

#define TICK_MS 5

static void on_request(void *context, HttpStream *stream) {
    Peer *server = context;
    server->streams[server->stream_count++] = stream;
}

/* Over TCP, since a socket pair has no resets. Returns the client's socket. */
static int send_request(Peer *server, const char *head) {
    AUTO_CLOSE int listener = tcp_listen("127.0.0.1:0", NULL);
    int client = tcp_connect("127.0.0.1", tcp_local_address(listener).port, FOREVER, NULL);
    assert_true(client >= 0);
    HttpOptions options = {.version = HTTP_VERSION_1,
                           .limits.send_stall_ms = 4 * TICK_MS,
                           .request = on_request,
                           .context = server};
    send_text(client, head);
    server->connection =
        http_connection_new(transport_new(socket_accept(listener, FOREVER, NULL)), &options);
    AWAIT(server->stream_count == 1);
    return client;
}

static void expect_only_a_reset_to_end(const HttpStream *stream, int client) {
    task_sleep(10 * TICK_MS);
    assert_null(http_stream_error(stream));
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(client);
    AWAIT((task_sleep(TICK_MS), http_stream_error(stream)));
}

TASK_TEST(while_its_body_is_held_back) {
    static const char block[64 * KIB];
    AUTO_PEER server = {0};
    int client =
        send_request(&server, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 999999999\r\n\r\n");
    struct evbuffer *input = transport_input(http_connection_transport(server.connection));
    AWAIT((send(client, block, sizeof block, MSG_NOSIGNAL), settle(),
           evbuffer_get_length(input) >= TRANSPORT_BUFFER_MAX));
    expect_only_a_reset_to_end(server.streams[0], client);
}

TASK_TEST(after_it_half_closed_an_upgraded_connection) {
    AUTO_PEER server = {0};
    int client = send_request(
        &server, "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: tcp\r\n\r\n");
    HttpStream *stream = server.streams[0];
    http_stream_respond(stream, &(HttpHead){.status = 101, .upgrade = "tcp"});
    shutdown(client, SHUT_WR);
    AWAIT(http_stream_received_all(stream));
    expect_only_a_reset_to_end(stream, client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(while_its_body_is_held_back),
        cmocka_unit_test(after_it_half_closed_an_upgraded_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
