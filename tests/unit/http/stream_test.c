/* What both versions of HTTP must do alike. */
#include "tests/unit/http/peers.h"

#include <string.h>

#define BLOCK (32 * KIB)
#define HELD_MAX (2 * MIB) /* in all the buffers between a writer and a reader that has stopped */

static HttpVersion version;

#define CONNECTED(...)                                                                             \
    AUTO_PEER client = {0};                                                                        \
    AUTO_PEER server = {0};                                                                        \
    peers_connect(&client, &server, (HttpOptions){.version = version, __VA_ARGS__})

static const HttpHead open_request = {.has_body = true, .content_length = HTTP_LENGTH_UNKNOWN};
static const HttpHead open_response = {
    .status = 200, .has_body = true, .content_length = HTTP_LENGTH_UNKNOWN};

static HttpStream *next_request(Peer *server, size_t index) {
    AWAIT(server->stream_count > index);
    return server->streams[index];
}

TASK_TEST(heads_bodies_and_trailers_go_both_ways) {
    CONNECTED();
    CLEANUP(http_fields_clear) HttpFields fields = {0};
    http_fields_add(&fields, "X-Sum", "42");
    http_fields_add(&fields, "Content-Length", "9"); /* not the caller's to send */
    for (size_t round = 0; round < 3; round++) {
        HttpHead head = open_request;
        head.fields = fields;
        HttpStream *asking = peer_request(&client, head);
        http_stream_write(asking, "ping", 4);
        HttpStream *answering = next_request(&server, round);
        assert_string_equal(http_fields_get(&http_stream_head(answering)->fields, "x-sum"), "42");
        assert_int_equal(http_stream_head(answering)->content_length, HTTP_LENGTH_UNKNOWN);

        /* The response is under way before the request has ended. */
        http_stream_respond(answering, &open_response);
        AWAIT(http_stream_forward(answering, answering) == 4);
        AWAIT(evbuffer_get_length(http_stream_body(asking)) == 4);
        http_stream_finish(asking, &fields);
        AWAIT((http_stream_forward(answering, answering), http_stream_sent_all(answering)));
        AUTO_FREE char *body = receive_body(asking);
        assert_string_equal(body, "ping");
        assert_int_equal(http_stream_trailers(asking)->count, 1);
        assert_string_equal(http_fields_get(http_stream_trailers(asking), "x-sum"), "42");
        AWAIT(http_connection_is_idle(client.connection));
    }
}

TASK_TEST(a_response_to_head_has_a_length_and_no_body) {
    CONNECTED();
    HttpStream *asking = peer_request(&client, (HttpHead){.method = "HEAD"});
    http_stream_respond_text(next_request(&server, 0), 200, "text/plain", "hello");
    AUTO_FREE char *body = receive_body(asking);
    assert_string_equal(body, "");
    assert_int_equal(http_stream_head(asking)->content_length, 5);
    assert_true(http_connection_can_request(client.connection));
}

static size_t write_until_stuck(HttpStream *stream, uint64_t *seed) {
    static uint64_t block[BLOCK / sizeof(uint64_t)];
    size_t written = 0;
    while (!http_stream_is_congested(stream) && !http_stream_error(stream)) {
        for (size_t i = 0; i < COUNT(block); i++)
            block[i] = test_random(seed);
        http_stream_write(stream, block, sizeof(block));
        written += sizeof(block);
        assert_true(written <= HELD_MAX);
        settle();
    }
    return written;
}

static size_t check_some(HttpStream *stream, uint64_t *seed) {
    size_t checked = 0;
    for (uint64_t word; evbuffer_get_length(http_stream_body(stream)) >= sizeof(word);) {
        checked += evbuffer_remove(http_stream_body(stream), &word, sizeof(word));
        assert_true(word == test_random(seed));
    }
    http_stream_consumed(stream);
    return checked;
}

static void check_back_pressure(HttpStream *from, HttpStream *to) {
    uint64_t writer_seed = 7, reader_seed = 7;
    for (int round = 0; round < 2; round++) {
        size_t written = write_until_stuck(from, &writer_seed), checked = 0;
        assert_null(http_stream_error(from));
        AWAIT((checked += check_some(to, &reader_seed)) == written);
        assert_false(http_stream_is_congested(from));
    }
}

TASK_TEST(a_reader_that_stops_holds_its_writer_back_and_loses_nothing) {
    CONNECTED();
    HttpStream *asking = peer_request(&client, open_request);
    HttpStream *answering = next_request(&server, 0);
    check_back_pressure(asking, answering);
    http_stream_respond(answering, &open_response);
    check_back_pressure(answering, asking);
}

TASK_TEST(a_reader_that_stalls_for_too_long_is_cut_off) {
    CONNECTED(.limits.send_stall_ms = 40);
    peer_request(&client, (HttpHead){0});
    HttpStream *answering = next_request(&server, 0);
    http_stream_respond(answering, &open_response);
    write_until_stuck(answering, &(uint64_t){1});
    AWAIT((task_sleep(5), http_stream_error(answering)));
    assert_int_equal(http_stream_error(answering)->code, -ETIMEDOUT);
}

TASK_TEST(a_finished_response_outlives_its_owner) {
    CONNECTED();
    HttpStream *asking = peer_request(&client, (HttpHead){0});
    AUTO_FREE char *text = xcalloc(1, 3 * MIB + 1);
    memset(text, 'x', 3 * MIB);
    http_stream_respond_text(next_request(&server, 0), 200, NULL, text);
    http_stream_close(TAKE(server.streams[0]));
    http_connection_drain(server.connection);
    AUTO_FREE char *body = receive_body(asking);
    assert_int_equal(strlen(body), 3 * MIB);
    AWAIT(client.has_ended);
    assert_int_equal(client.cause.code, 0);
}

TASK_TEST(a_response_that_is_cut_off_never_looks_whole) {
    for (int way = 0; way < 3; way++) {
        CONNECTED();
        HttpStream *asking = peer_request(&client, (HttpHead){0});
        HttpStream *answering = next_request(&server, 0);
        HttpHead head = open_response;
        head.content_length = way == 0 ? HTTP_LENGTH_UNKNOWN : 5;
        http_stream_respond(answering, &head);
        http_stream_write(answering, "part", 4);
        if (way == 0)
            http_stream_close(TAKE(server.streams[0]));
        else if (way == 1)
            http_stream_finish(answering, NULL);
        else
            http_stream_write(answering, "too much", 8);
        AWAIT(http_stream_error(asking));
        assert_false(http_stream_received_all(asking));
    }
}

TASK_TEST(the_server_learns_that_the_client_gave_up) {
    CONNECTED();
    peer_request(&client, (HttpHead){0});
    HttpStream *answering = next_request(&server, 0);
    http_stream_close(TAKE(client.streams[0]));
    AWAIT(http_stream_error(answering));
}

TASK_TEST(an_early_answer_reaches_a_client_that_is_still_sending) {
    CONNECTED();
    HttpStream *asking = peer_request(&client, open_request);
    write_until_stuck(asking, &(uint64_t){1});
    http_stream_respond_text(next_request(&server, 0), 413, NULL, "too large");
    http_stream_close(TAKE(server.streams[0]));
    AUTO_FREE char *body = receive_body(asking);
    assert_string_equal(body, "too large");
    AWAIT(!http_stream_is_congested(asking));
}

TASK_TEST(a_request_that_could_split_is_never_sent) {
    CONNECTED();
    const HttpHead heads[] = {{.target = "/ HTTP/1.1\r\nA: b"},
                              {.method = "GET /"},
                              {.authority = "a\r\nB: c"},
                              {.upgrade = "a\r\nB: c"}};
    for (size_t i = 0; i < COUNT(heads); i++)
        assert_int_equal(http_stream_error(peer_request(&client, heads[i]))->code, -EINVAL);
    settle();
    assert_int_equal(server.stream_count, 0);
    assert_true(http_connection_can_request(client.connection));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heads_bodies_and_trailers_go_both_ways),
        cmocka_unit_test(a_response_to_head_has_a_length_and_no_body),
        cmocka_unit_test(a_reader_that_stops_holds_its_writer_back_and_loses_nothing),
        cmocka_unit_test(a_reader_that_stalls_for_too_long_is_cut_off),
        cmocka_unit_test(a_finished_response_outlives_its_owner),
        cmocka_unit_test(a_response_that_is_cut_off_never_looks_whole),
        cmocka_unit_test(the_server_learns_that_the_client_gave_up),
        cmocka_unit_test(an_early_answer_reaches_a_client_that_is_still_sending),
        cmocka_unit_test(a_request_that_could_split_is_never_sent),
    };
    version = HTTP_VERSION_1;
    int failures = cmocka_run_group_tests_name("HTTP/1.1", tests, NULL, NULL);
    version = HTTP_VERSION_2;
    return failures + cmocka_run_group_tests_name("HTTP/2", tests, NULL, NULL);
}
