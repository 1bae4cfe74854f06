#include "cli/client/event_parser.h"

#include "tests/unit/support/test.h"

#include <string.h>

static int collect(void *events, const char *type, const char *id, json_t *data,
                   UNUSED Error *error) {
    return json_array_append_new(events, json_pack("[s, s?, O]", type, id, data));
}

static void events_do_not_depend_on_where_the_stream_is_cut(UNUSED void **state) {
    static const char stream[] = ": keep-alive\n\n"
                                 "event: stdout\nid: 7\ndata: {\"a\":1}\n\n"
                                 "data:[]\r\n\r\n"
                                 "event: unfinished\ndata: {}\n";
    for (size_t step = 1; step < sizeof stream; step++) {
        Error error;
        json_auto_t *events = json_array();
        CLEANUP(event_parser_done) EventParser parser = {0};
        struct evbuffer *input = evbuffer_new();
        for (size_t at = 0; at < strlen(stream); at += step) {
            evbuffer_add(input, stream + at, strnlen(stream + at, step));
            assert_ok(event_parser_feed(&parser, input, collect, events, &error));
        }
        evbuffer_free(input);
        AUTO_FREE char *text = json_print(events);
        assert_string_equal(text, "[[\"stdout\",\"7\",{\"a\":1}],[\"message\",null,[]]]");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_do_not_depend_on_where_the_stream_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
