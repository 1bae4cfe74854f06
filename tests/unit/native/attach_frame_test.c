#include "api/native/attach_frame.h"

#include "base/encoding.h"
#include "tests/unit/support/test.h"

#include <string.h>

/* Whatever the text, the shortcut must agree with reading all of it as JSON. */
static void assert_agrees_with_json(const char *text, size_t length) {
    json_auto_t *whole = NULL;
    AUTO_ATTACH_FRAME frame = {0};
    int expected = json_parse(text, length, &whole, NULL);
    assert_int_equal(attach_frame_parse(text, length, &frame, NULL), expected);
    if (expected < 0)
        return;
    const char *encoded = json_get_string(whole, "data_base64");
    size_t data_length = 0;
    AUTO_FREE void *data = encoded ? base64_decode(encoded, strlen(encoded), &data_length) : NULL;
    assert_int_equal(frame.data != NULL, data != NULL);
    if (data) {
        assert_int_equal(frame.data_length, data_length);
        assert_memory_equal(frame.data, data, data_length + 1);
    }
    json_object_del(whole, "data_base64");
    json_object_del(frame.fields, "data_base64");
    assert_true(json_equal(whole, frame.fields));
}

static const char *const samples[] = {
    "{\"type\":\"input\",\"seq\":1,\"data_base64\":\"aGVsbG8/\"}",
    "{\"type\":\"input\",\"data_base64\":\"aGVsbG8\\/\"}",
    "{\"type\":\"input\",\"data_base64\":\"aGk=\",\"other\":\"aGk=\"}",
    "{\"a\":{\"b\":1,\"data_base64\":\"aGk=\"},\"data_base64\":\"\"}",
    "{\"data_base64\":\"aGk=\",\"data_base64\":\"aGk=\"}",
    "{\"a\":\",\"data_base64\":\"}",
};

static void frames_read_as_json_does(UNUSED void **state) {
    static const char alphabet[] = "\"\\,:{}[]= aA\0";
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT(samples); i++) {
        size_t length = strlen(samples[i]);
        for (size_t cut = 0; cut <= length; cut++)
            assert_agrees_with_json(samples[i], cut);
        for (int round = 0; round < 2000; round++) {
            AUTO_FREE char *text = xstrdup(samples[i]);
            for (int changes = 0; changes <= round % 2; changes++)
                text[test_random(&seed) % length] = alphabet[test_random(&seed) % sizeof alphabet];
            assert_agrees_with_json(text, length);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(frames_read_as_json_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
