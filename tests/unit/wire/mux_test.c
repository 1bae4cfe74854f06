#include "tests/unit/support/test.h"

#include "base/socket.h"
#include "wire/mux.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static Error error;
static size_t flooded;
static int cancelled;

static int echo(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *failure) {
    Received item;
    int result;
    while ((result = stream_receive(stream, FOREVER, &item, failure)) > 0)
        TRY(item.message ? stream_send_message(stream, item.message, failure)
                         : stream_send_data(stream, item.channel, item.argument, item.bytes,
                                            item.length, failure));
    cancelled += result < 0;
    return result;
}

static int flood(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *failure) {
    static const char block[4096];
    for (;; flooded += sizeof block)
        TRY(stream_send_data(stream, 0, 0, block, sizeof block, failure));
}

static int refuse(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *failure) {
    TRY(stream_send_packed(stream, failure, "{sb}", "first", true));
    int result = error_field(failure, ENOENT, "path", "no such\nthing");
    error_set_reason(failure, "gone");
    return result;
}

static int time_out(UNUSED void *context, UNUSED Stream *stream, UNUSED json_t *request,
                    Error *failure) {
    return error_set(failure, ETIMEDOUT, "too slow");
}

static int serve(void *context, Stream *stream, json_t *request, Error *failure) {
    static const StreamRoute routes[] = {
        {"echo", echo}, {"flood", flood}, {"refuse.", refuse}, {"late", time_out}};
    return stream_dispatch(routes, COUNT(routes), context, stream, request, failure);
}

static int relay(void *next, Stream *stream, json_t *request, Error *failure) {
    AUTO_STREAM Stream *onward = NULL;
    TRY(mux_open(next, request, &onward, failure));
    return stream_relay(stream, onward, failure);
}

static void make_pair(int fds[2]) {
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
}

/* client <-> middle_in | middle_out <-> server, as control, node and guest. */
typedef struct Chain {
    Mux *client, *middle_in, *middle_out, *server;
} Chain;

static Chain chain_new(void) {
    int near[2], far[2];
    make_pair(near);
    make_pair(far);
    Chain chain;
    chain.server = mux_new(far[1], &(MuxOptions){.handler = serve, .greet = true, .serial = true});
    chain.middle_out =
        mux_new(far[0], &(MuxOptions){.dialed = true, .greet = true, .is_peer_emulated = true});
    chain.middle_in =
        mux_new(near[1], &(MuxOptions){.handler = relay, .context = chain.middle_out});
    chain.client = mux_new(near[0], &(MuxOptions){.dialed = true, .streams_max = 4});
    return chain;
}

static void chain_done(Chain *chain) {
    mux_free(chain->client);
    mux_free(chain->middle_in);
    mux_free(chain->middle_out);
    mux_free(chain->server);
}
#define AUTO_CHAIN CLEANUP(chain_done) Chain

static Stream *open_op(Mux *mux, const char *op) {
    json_auto_t *request = json_pack("{ss}", "op", op);
    Stream *stream = NULL;
    assert_ok(mux_open(mux, request, &stream, &error));
    return stream;
}

static void assert_echoes(Mux *mux) {
    AUTO_STREAM Stream *stream = open_op(mux, "echo");
    json_auto_t *reply = NULL;
    assert_ok(stream_send_packed(stream, &error, "{si}", "n", 7));
    assert_ok(stream_receive_message(stream, deadline_in(20000), &reply, &error));
    assert_int_equal(json_get_integer(reply, "n"), 7);
}

#define PATTERN_SIZE (8 * MIB)
static uint8_t pattern[PATTERN_SIZE];

static void send_pattern(void *stream) {
    uint64_t seed = 5;
    for (size_t done = 0, size; done < PATTERN_SIZE; done += size) {
        size = 1 + test_random(&seed) % (test_random(&seed) % 4 ? 100 : 300000);
        size = size < PATTERN_SIZE - done ? size : PATTERN_SIZE - done;
        /* What is sent in place borrows bytes that the receiver has yet to compare. */
        if (done >= FRAME_HEADER_SIZE && test_random(&seed) % 2)
            assert_ok(stream_send_in_place(stream, 3, 9, pattern + done, size, &error));
        else
            assert_ok(stream_send_data(stream, 3, 9, pattern + done, size, &error));
    }
    stream_finish(stream);
}

TASK_TEST(bytes_cross_a_relay_whole_and_in_order) {
    uint64_t seed = 1;
    for (size_t i = 0; i < PATTERN_SIZE; i++)
        pattern[i] = (uint8_t)test_random(&seed);
    AUTO_CHAIN chain = chain_new();
    AUTO_STREAM Stream *stream = open_op(chain.client, "echo");
    AUTO_TASK Task *sender = task_start(send_pattern, stream);
    size_t got = 0;
    Received item;
    int result;
    for (; (result = stream_receive(stream, FOREVER, &item, &error)) > 0; got += item.length) {
        assert_true(item.channel == 3 && item.argument == 9);
        assert_int_equal(memcmp(item.bytes, pattern + got, item.length), 0);
    }
    assert_int_equal(result, 0);
    assert_int_equal(got, PATTERN_SIZE);
}

static void whole_sectors_start_on_one(UNUSED void **state) {
    for (uint32_t length = FRAME_SECTOR; length <= FRAME_PAYLOAD_MAX; length *= 2) {
        AUTO_FREE Frame *frame = frame_new(&(FrameHeader){.length = length}, pattern);
        assert_int_equal((uintptr_t)frame_payload(frame) % FRAME_SECTOR, 0);
        assert_memory_equal(frame_payload(frame), pattern, length);
    }
}

TASK_TEST(a_stalled_reader_stalls_only_itself) {
    AUTO_CHAIN chain = chain_new();
    AUTO_STREAM Stream *stalled = open_op(chain.client, "flood");
    for (size_t before = 1; before != flooded; task_sleep(50))
        before = flooded;
    assert_in_range(flooded, STREAM_WINDOW / 2, 2 * STREAM_WINDOW);
    assert_echoes(chain.client);
}

TASK_TEST(held_input_waits_until_it_is_released) {
    AUTO_CHAIN chain = chain_new();
    AUTO_STREAM Stream *stream = open_op(chain.middle_out, "flood");
    Received item;
    for (int round = 0; round < 3; round++) {
        for (size_t got = 0; got < 2 * STREAM_WINDOW; got += item.length)
            assert_int_equal(stream_receive(stream, FOREVER, &item, &error), 1);
        mux_hold_input(chain.middle_out, true); /* during a rest, whose end must not undo it */
        size_t queued = 0;
        while (stream_receive(stream, deadline_in(20), &item, &error) > 0)
            assert_in_range(queued += item.length, 0, STREAM_WINDOW);
        mux_hold_input(chain.middle_out, false);
    }
}

TASK_TEST(an_error_follows_what_was_sent_and_keeps_its_parts) {
    AUTO_CHAIN chain = chain_new();
    AUTO_STREAM Stream *stream = open_op(chain.client, "refuse.now");
    assert_ok(stream_receive_message(stream, FOREVER, NULL, &error));
    assert_int_equal(stream_receive_message(stream, FOREVER, NULL, &error), -ENOENT);
    assert_string_equal(error.message, "no such?thing");
    assert_string_equal(error.field, "path");
    assert_string_equal(error.reason, "gone");

    AUTO_STREAM Stream *late = open_op(chain.client, "late");
    assert_int_equal(stream_receive_message(late, FOREVER, NULL, &error), -ETIME);

    AUTO_STREAM Stream *unknown = open_op(chain.client, "echoes");
    assert_int_equal(stream_receive_message(unknown, FOREVER, NULL, &error), -ENOSYS);
}

TASK_TEST(closing_without_finishing_is_not_an_end) {
    AUTO_CHAIN chain = chain_new();
    cancelled = 0;
    assert_echoes(chain.client);
    while (cancelled == 0)
        task_sleep(1);
    assert_int_equal(cancelled, 1);
}

TASK_TEST(a_lost_connection_gives_its_cause_to_every_stream) {
    AUTO_CHAIN chain = chain_new();
    AUTO_STREAM Stream *stream = open_op(chain.client, "echo");
    assert_echoes(chain.client);
    error_describe(&error, EHOSTDOWN, NULL, "the guest panicked");
    mux_fail(chain.middle_out, &error);
    assert_int_equal(stream_receive_message(stream, FOREVER, NULL, &error), -EHOSTDOWN);
    assert_string_equal(error.message, "the guest panicked");
}

TASK_TEST(streams_are_limited) {
    AUTO_CHAIN chain = chain_new();
    Stream *streams[5];
    for (size_t i = 0; i < 4; i++)
        streams[i] = open_op(chain.client, "echo");
    json_auto_t *request = json_object();
    assert_int_equal(mux_open(chain.client, request, &streams[4], &error), -EUSERS);
    for (size_t i = 0; i < 4; i++)
        stream_close(streams[i]);
    assert_echoes(chain.client);
}

TASK_TEST(a_greeting_skips_what_was_left_on_the_line) {
    int fds[2];
    make_pair(fds);
    uint8_t stale[FRAME_HEADER_SIZE + 3] = {0};
    frame_header_encode(&(FrameHeader){.type = FRAME_HELLO, .channel = 9, .stream = 1}, stale + 3);
    assert_ok(fd_send(fds[1], stale, sizeof stale, FOREVER, &error));
    assert_ok(fd_send(fds[0], "half a frame", 12, FOREVER, &error));
    CLEANUP(mux_free_at)
    Mux *guest = mux_new(fds[1], &(MuxOptions){.handler = serve, .greet = true});
    for (int restore = 0; restore < 2; restore++) {
        Mux *host = mux_new(dup(fds[0]), &(MuxOptions){.dialed = true, .greet = true});
        assert_echoes(host);
        mux_free(host);
    }
    close(fds[0]);
}

static void assert_refused(const FrameHeader *header, int times, const char *why) {
    int fds[2];
    make_pair(fds);
    AUTO_CLOSE int hostile = fds[1];
    CLEANUP(mux_free_at) Mux *mux = mux_new(fds[0], &(MuxOptions){.dialed = true});
    AUTO_STREAM Stream *stream = open_op(mux, "anything");
    frame_header_encode(header, pattern);
    size_t length = FRAME_HEADER_SIZE + (header->length <= FRAME_PAYLOAD_MAX ? header->length : 0);
    for (int i = 0; i < times; i++)
        fd_send(hostile, pattern, length, FOREVER, NULL);
    assert_int_equal(mux_wait(mux, &error), -EPROTO);
    assert_contains(error.message, why);
}

TASK_TEST(a_peer_that_breaks_the_rules_is_cut_off) {
    assert_refused(&(FrameHeader){.type = 0}, 1, "not a frame");
    assert_refused(&(FrameHeader){.type = FRAME_DATA, .length = UINT32_MAX}, 1, "oversized");
    assert_refused(&(FrameHeader){.type = FRAME_CLOSE, .stream = 1, .length = 5000}, 1,
                   "oversized");
    assert_refused(&(FrameHeader){.type = FRAME_OPEN, .stream = 2}, 1, "may not open");
    assert_refused(&(FrameHeader){.type = FRAME_HELLO}, 1, "hello");
    assert_refused(&(FrameHeader){.type = FRAME_CREDIT, .stream = 1, .argument = 1}, 1, "credit");
    assert_refused(&(FrameHeader){.type = FRAME_DATA, .stream = 1, .length = 65536}, 17, "window");
    assert_refused(&(FrameHeader){.type = FRAME_DATA, .stream = 1}, 20000, "window");
}

TASK_TEST(random_frames_end_in_a_protocol_error_or_a_close) {
    for (uint64_t round = 1; round <= 300; round++) {
        uint64_t seed = round;
        int fds[2];
        make_pair(fds);
        Mux *mux = mux_new(fds[0], &(MuxOptions){.handler = serve, .streams_max = 3});
        for (int i = 0; i < 40; i++) {
            const char *text = test_random(&seed) % 4 ? "{\"op\":\"echo\"}" : "{\"errno\":-4,[";
            FrameHeader header = {.type = 1 + test_random(&seed) % 6,
                                  .stream = 1 + 2 * (test_random(&seed) % 24)};
            header.length =
                header.type == FRAME_CREDIT || header.type == FRAME_END ? 0 : strlen(text);
            AUTO_FREE Frame *frame = frame_new(&header, text);
            frame_header_encode(&header, frame->bytes);
            fd_send(fds[1], frame->bytes, FRAME_HEADER_SIZE + header.length, FOREVER, NULL);
            if (test_random(&seed) % 2)
                task_yield();
        }
        close(fds[1]);
        int result = mux_wait(mux, &error);
        assert_true(result == -EPROTO || result == -ENOTCONN);
        mux_free(mux);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_cross_a_relay_whole_and_in_order),
        cmocka_unit_test(whole_sectors_start_on_one),
        cmocka_unit_test(a_stalled_reader_stalls_only_itself),
        cmocka_unit_test(held_input_waits_until_it_is_released),
        cmocka_unit_test(an_error_follows_what_was_sent_and_keeps_its_parts),
        cmocka_unit_test(closing_without_finishing_is_not_an_end),
        cmocka_unit_test(a_lost_connection_gives_its_cause_to_every_stream),
        cmocka_unit_test(streams_are_limited),
        cmocka_unit_test(a_greeting_skips_what_was_left_on_the_line),
        cmocka_unit_test(a_peer_that_breaks_the_rules_is_cut_off),
        cmocka_unit_test(random_frames_end_in_a_protocol_error_or_a_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
