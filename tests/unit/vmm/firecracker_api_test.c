#include "tests/unit/support/test.h"

#include "base/socket.h"
#include "vmm/firecracker_api.h"

#include <string.h>

#define PATIENT_MS 30000
#define DONE "HTTP/1.1 204 \r\nServer: Firecracker API\r\n\r\n"

/* Answers each request with the next of `replies`. "" hangs up, and "hang" says nothing. */
typedef struct Server {
    const char *replies[4];
    size_t piece; /* bytes in one write, or 0 for all */
    int listener;
    int connections;
    char request[512];
    Task *task;
} Server;

static void send_reply(const Server *server, int fd, const char *reply) {
    for (size_t left = strlen(reply); left > 0;) {
        size_t length = server->piece && server->piece < left ? server->piece : left;
        if (fd_send(fd, reply, length, FOREVER, NULL) < 0 || task_yield() < 0)
            return;
        reply += length;
        left -= length;
    }
}

static void serve(void *argument) {
    Server *server = argument;
    const char *const *next = server->replies;
    for (;;) {
        AUTO_CLOSE int fd = socket_accept(server->listener, FOREVER, NULL);
        if (fd < 0)
            return;
        server->connections++;
        ssize_t got;
        while ((got = fd_receive(fd, server->request, sizeof server->request - 1, FOREVER, NULL)) >
               0) {
            server->request[got] = '\0';
            const char *reply = *next ? *next++ : "";
            if (!*reply)
                break;
            if (strcmp(reply, "hang") != 0)
                send_reply(server, fd, reply);
        }
    }
}

static FirecrackerApi *server_start(Server *server) {
    Error error;
    server->listener = unix_listen(test_path("api"), &error);
    assert_ok(server->listener);
    server->task = task_start(serve, server);
    return firecracker_api_new(test_path("api"));
}

static void server_stop(Server *server) {
    task_stop(server->task);
    close_at(&server->listener);
}

#define SERVE(...)                                                                                 \
    CLEANUP(server_stop) Server server = {__VA_ARGS__};                                            \
    CLEANUP(firecracker_api_free_at) UNUSED FirecrackerApi *api = server_start(&server)

TASK_TEST(calls_share_one_connection_and_replies_may_come_in_pieces) {
    SERVE(.replies = {DONE, "HTTP/1.1 200 \r\nContent-Length: 9\r\n\r\n{\"a\":\"b\"}"}, .piece = 1);
    Error error;
    assert_ok(
        firecracker_api_call(api, "PUT /x", json_pack("{s:i}", "n", 1), PATIENT_MS, NULL, &error));
    assert_string_equal(server.request, "PUT /x HTTP/1.1\r\nContent-Type: application/json\r\n"
                                        "Content-Length: 7\r\n\r\n{\"n\":1}");
    json_auto_t *reply = NULL;
    assert_ok(firecracker_api_call(api, "GET /y", NULL, PATIENT_MS, &reply, &error));
    assert_string_equal(server.request, "GET /y HTTP/1.1\r\n\r\n");
    assert_string_equal(json_get_string(reply, "a"), "b");
    assert_int_equal(server.connections, 1);
}

static void assert_call_fails(const char *reply, int code, const char *message) {
    SERVE(.replies = {reply, DONE});
    Error error;
    json_auto_t *content = NULL;
    assert_int_equal(firecracker_api_call(api, "GET /", NULL, PATIENT_MS, &content, &error), code);
    assert_contains(error.message, message);
    assert_ok(firecracker_api_call(api, "GET /", NULL, PATIENT_MS, NULL, &error));
}

TASK_TEST(a_bad_reply_is_named_and_does_not_spoil_the_next_call) {
    assert_call_fails("", -EIO, "closed the connection during GET /");
    assert_call_fails(
        "HTTP/1.1 400 \r\nContent-Length: 30\r\n\r\n{\"fault_message\":\"a\\nb\\u001b\"}", -EIO,
        "refused GET / with status 400: a?b?");
    assert_call_fails("HTTP/1.1 500 \r\nContent-Length: 1\r\n\r\n{", -EIO, "gave no reason");
    assert_call_fails("HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\n[]", -EPROTO, "not a JSON object");
    assert_call_fails(DONE, -EPROTO, "not a JSON object");
    assert_call_fails("greetings\n", -EPROTO, "not one HTTP response");
    assert_call_fails(DONE DONE, -EPROTO, "not one HTTP response");
    assert_call_fails("HTTP/1.1 100 \r\n\r\n", -EPROTO, "not one HTTP response");
    assert_call_fails("HTTP/1.1 200 \r\nContent-Length: -1\r\n\r\n", -EPROTO, "bad reply to GET /");
}

TASK_TEST(an_endless_head_or_body_is_cut_off) {
    const char *starts[] = {"HTTP/1.1 200 \r\nName: ", "HTTP/1.1 200 \r\n\r\n",
                            "HTTP/1.1 200 \r\nContent-Length: 99999999999\r\n\r\n"};
    for (size_t index = 0; index < COUNT(starts); index++) {
        AUTO_FREE char *reply = xasprintf("%s%0*d", starts[index], (int)FIRECRACKER_REPLY_MAX, 0);
        assert_call_fails(reply, -EPROTO, "longer than 16384 bytes");
    }
}

TASK_TEST(silence_times_out_and_the_next_call_connects_anew) {
    SERVE(.replies = {"hang", DONE});
    Error error;
    assert_int_equal(firecracker_api_call(api, "GET /", NULL, 20, NULL, &error), -ETIMEDOUT);
    assert_string_equal(error.message, "Firecracker did not answer GET / within 20 ms");
    assert_ok(firecracker_api_call(api, "GET /", NULL, PATIENT_MS, NULL, &error));
    assert_int_equal(server.connections, 2);
}

TASK_TEST(a_missing_socket_is_told_apart) {
    CLEANUP(firecracker_api_free_at) FirecrackerApi *api = firecracker_api_new(test_path("none"));
    assert_int_equal(firecracker_api_call(api, "GET /", NULL, 20, NULL, NULL), -ENOTCONN);
    assert_int_equal(firecracker_vsock_dial(test_path("none"), 1, FOREVER, NULL), -EIO);
}

TASK_TEST(a_vsock_dial_leaves_the_guests_bytes_unread) {
    SERVE(.replies = {"OK 1073741824\nframes"});
    Error error;
    AUTO_CLOSE int fd = firecracker_vsock_dial(test_path("api"), 52, FOREVER, &error);
    assert_ok(fd);
    assert_string_equal(server.request, "CONNECT 52\n");
    char rest[16] = "";
    assert_ok(fd_receive(fd, rest, sizeof rest - 1, FOREVER, &error));
    assert_string_equal(rest, "frames");
}

TASK_TEST(a_vsock_dial_checks_the_greeting) {
    const struct {
        const char *reply;
        int code;
    } cases[] = {{"", -ECONNREFUSED},  {"NO 1\n", -EPROTO},
                 {"OK x\n", -EPROTO},  {"OK 11111111111111111111111111111111", -EPROTO},
                 {"hang", -ETIMEDOUT}, {"OK 1", -ETIMEDOUT}};
    for (size_t index = 0; index < COUNT(cases); index++) {
        SERVE(.replies = {cases[index].reply});
        Deadline deadline = deadline_in(cases[index].code == -ETIMEDOUT ? 20 : PATIENT_MS);
        assert_int_equal(firecracker_vsock_dial(test_path("api"), 1, deadline, NULL),
                         cases[index].code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_share_one_connection_and_replies_may_come_in_pieces),
        cmocka_unit_test(a_bad_reply_is_named_and_does_not_spoil_the_next_call),
        cmocka_unit_test(an_endless_head_or_body_is_cut_off),
        cmocka_unit_test(silence_times_out_and_the_next_call_connects_anew),
        cmocka_unit_test(a_missing_socket_is_told_apart),
        cmocka_unit_test(a_vsock_dial_leaves_the_guests_bytes_unread),
        cmocka_unit_test(a_vsock_dial_checks_the_greeting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
