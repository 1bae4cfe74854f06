#include "http/head.h"
#include "http/url.h"
#include "tests/unit/support/test.h"

#include <string.h>

static void decoding_undoes_encoding(UNUSED void **state) {
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        char text[24] = "";
        for (size_t i = test_random(&seed) % sizeof(text); i > 0; i--)
            text[i - 1] = (char)(1 + test_random(&seed) % 255);
        AUTO_FREE char *encoded = url_encode(text);
        AUTO_FREE char *query = xasprintf("other=1&name=%s&name=2", encoded);
        AUTO_FREE char *decoded = query_get(query, "name", 0);
        assert_string_equal(decoded, text);
    }
}

static void queries_are_read_as_forms(UNUSED void **state) {
    static const char query[] = "&a=1+2%2b&&flag&%61=x=y&odd=%zz%4&nul=%00";
    static const struct {
        const char *name;
        size_t index;
        const char *value;
    } cases[] = {{"a", 0, "1 2+"},    {"a", 1, "x=y"},  {"a", 2, NULL}, {"flag", 0, ""},
                 {"odd", 0, "%zz%4"}, {"nul", 0, NULL}, {"", 0, NULL}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *value = query_get(query, cases[i].name, cases[i].index);
        assert_string_equal(value ? value : "none", cases[i].value ? cases[i].value : "none");
    }
    AUTO_FREE char *path = url_decode("a+b%2Fc%41", 9);
    assert_string_equal(path, "a+b/c%4");
}

static void authorities_are_parsed_strictly(UNUSED void **state) {
    Authority parsed;
    assert_true(authority_parse("Ex_ample.Test", &parsed));
    assert_string_equal(parsed.host, "ex_ample.test");
    assert_int_equal(parsed.port, -1);
    assert_true(authority_parse("[::1]:8080", &parsed));
    assert_string_equal(parsed.host, "::1");
    assert_int_equal(parsed.port, 8080);
    static const char *const bad[] = {"",    ":80", "a:",  "a:-0", "a:65536", "a:8x",   "a:1:2",
                                      "u@a", "a/b", "a b", "[::1", "[a]",     "[::1]x", "\xc3\xa9"};
    for (size_t i = 0; i < COUNT(bad); i++)
        if (authority_parse(bad[i], &parsed))
            fail_msg("accepted \"%s\"", bad[i]);
}

static void fields_refuse_text_that_would_add_a_line(UNUSED void **state) {
    CLEANUP(http_fields_clear) HttpFields fields = {0};
    assert_false(http_fields_add(&fields, "A", "b\r\nC: d"));
    assert_false(http_fields_add(&fields, "A: b", "c"));
    assert_false(http_fields_add(&fields, "", "c"));
    assert_true(http_fields_add(&fields, "A", "1") && http_fields_add(&fields, "a", "2"));
    assert_int_equal(http_fields_count(&fields, "A"), 2);
    assert_true(http_fields_set(&fields, "a", "3"));
    assert_int_equal(fields.count, 1);
    assert_true(http_list_contains("keep-alive ,\tUPGRADE", "upgrade"));
    assert_false(http_list_contains("upgraded, no upgrade", "upgrade"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_undoes_encoding),
        cmocka_unit_test(queries_are_read_as_forms),
        cmocka_unit_test(authorities_are_parsed_strictly),
        cmocka_unit_test(fields_refuse_text_that_would_add_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
