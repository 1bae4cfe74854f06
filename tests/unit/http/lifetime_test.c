/* Owners act at random, through a proxy, for every pairing of HTTP versions. The sanitizers watch
 * the lifetimes; the test checks that no message arrives changed, or looks whole when it is not. */
#include "tests/unit/http/peers.h"

#include <string.h>

#define CALLS 6
#define STEPS 150
#define WRITE_MAX (200 * KIB)

typedef struct End {
    HttpStream *stream;
    size_t sent, received;
    bool is_sending, has_finished;
} End;

/* One request, from the client through the proxy to the origin. */
typedef struct Call {
    End client, origin;
    HttpStream *inward, *onward; /* the proxy's */
    bool was_made;
} Call;

typedef struct Scene {
    Peer client, front, back, origin;
    Call calls[CALLS];
    uint64_t seed;
} Scene;

static uint8_t pattern[WRITE_MAX + 251];
static size_t whole_messages;

static void relay(void *argument) {
    Call *call = argument;
    if (http_stream_head(call->onward))
        http_stream_respond(call->inward, http_stream_head(call->onward));
    http_stream_forward(call->inward, call->onward);
    http_stream_forward(call->onward, call->inward);
    if (http_stream_error(call->inward) || http_stream_error(call->onward)) {
        http_stream_close(TAKE(call->inward));
        http_stream_close(TAKE(call->onward));
    }
}

static Call *call_of(Scene *scene, HttpStream *stream) {
    return &scene->calls[http_stream_head(stream)->target[1] - '0'];
}

static void take_requests(Scene *scene) {
    while (scene->front.stream_count > 0) {
        HttpStream *stream = scene->front.streams[--scene->front.stream_count];
        Call *call = call_of(scene, stream);
        call->inward = stream;
        call->onward = http_connection_request(scene->back.connection, http_stream_head(stream));
        http_stream_watch(call->inward, relay, call);
        http_stream_watch(call->onward, relay, call);
    }
    while (scene->origin.stream_count > 0) {
        HttpStream *stream = scene->origin.streams[--scene->origin.stream_count];
        call_of(scene, stream)->origin.stream = stream;
    }
}

static void check_received(End *end, const End *other) {
    struct evbuffer *body = http_stream_body(end->stream);
    for (size_t length; (length = evbuffer_get_length(body)) > 0; end->received += length) {
        length = length < WRITE_MAX ? length : WRITE_MAX;
        assert_true(memcmp(evbuffer_pullup(body, length), pattern + end->received % 251, length) ==
                    0);
        evbuffer_drain(body, length);
    }
    http_stream_consumed(end->stream);
    if (http_stream_received_all(end->stream)) {
        assert_true(other->has_finished);
        assert_int_equal(end->received, other->sent);
        whole_messages++;
    }
}

static void act(Scene *scene, End *end, const End *other) {
    uint64_t choice = test_random(&scene->seed) % 20;
    if (choice == 0) {
        http_stream_close(TAKE(end->stream));
    } else if (choice < 8) {
        check_received(end, other);
    } else if (!end->is_sending) {
        http_stream_respond(
            end->stream,
            &(HttpHead){.status = 200, .has_body = true, .content_length = HTTP_LENGTH_UNKNOWN});
        end->is_sending = true;
    } else if (choice < 13) {
        http_stream_finish(end->stream, NULL);
        end->has_finished = true;
    } else if (!end->has_finished && !http_stream_is_congested(end->stream)) {
        size_t length = test_random(&scene->seed) % (choice < 17 ? 50 : WRITE_MAX);
        http_stream_write(end->stream, pattern + end->sent % 251, length);
        end->sent += length;
    }
}

static void make_call(Scene *scene, Call *call) {
    char target[] = {'/', (char)('0' + (call - scene->calls)), '\0'};
    HttpHead head = {.method = "POST",
                     .target = target,
                     .authority = "a",
                     .has_body = true,
                     .content_length = HTTP_LENGTH_UNKNOWN};
    call->client =
        (End){http_connection_request(scene->client.connection, &head), .is_sending = true};
    call->was_made = true;
}

static void step(Scene *scene) {
    uint64_t choice = test_random(&scene->seed) % 300;
    Call *call = &scene->calls[test_random(&scene->seed) % CALLS];
    if (choice == 0 && scene->origin.connection)
        http_connection_drain(scene->origin.connection);
    else if (choice == 1)
        http_connection_free(TAKE(scene->origin.connection));
    else if (choice == 2)
        http_connection_drain(scene->front.connection);
    else if (!call->was_made && http_connection_can_request(scene->client.connection))
        make_call(scene, call);
    for (call = scene->calls; call < scene->calls + CALLS; call++) {
        if (call->client.stream && test_random(&scene->seed) % 3 == 0)
            act(scene, &call->client, &call->origin);
        if (call->origin.stream && test_random(&scene->seed) % 3 == 0)
            act(scene, &call->origin, &call->client);
    }
    for (uint64_t turns = test_random(&scene->seed) % 4; turns > 0; turns--)
        task_yield();
    take_requests(scene);
}

TASK_TEST(any_order_of_calls_is_safe) {
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = i % 251;
    for (uint64_t round = 1; round <= 200; round++) {
        Scene scene = {.seed = round};
        HttpVersion versions[] = {HTTP_VERSION_1, HTTP_VERSION_2};
        peers_connect(&scene.client, &scene.front, (HttpOptions){.version = versions[round % 2]});
        peers_connect(&scene.back, &scene.origin,
                      (HttpOptions){.version = versions[round / 2 % 2]});
        for (int i = 0; i < STEPS; i++)
            step(&scene);
        peer_done(&scene.front);
        peer_done(&scene.origin);
        for (Call *call = scene.calls; call < scene.calls + CALLS; call++) {
            http_stream_close(call->client.stream);
            http_stream_close(call->origin.stream);
            http_stream_close(call->inward);
            http_stream_close(call->onward);
        }
        peer_done(&scene.client);
        peer_done(&scene.back);
    }
    assert_true(whole_messages > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_order_of_calls_is_safe)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
