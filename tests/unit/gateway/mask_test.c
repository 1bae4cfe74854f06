#include "gateway/proxy/mask.h"
#include "tests/unit/support/test.h"

#include <string.h>

#define SECRET "abab-abab-ababc"
#define OVERLAPPING "babc-other"

static char *finish(Masker *masker, struct evbuffer *output) {
    masker_release(masker, output);
    masker_done(masker);
    evbuffer_add(output, "", 1);
    char *text = xstrdup((const char *)evbuffer_pullup(output, -1));
    evbuffer_free(output);
    return text;
}

static void feed(Masker *masker, const char *bytes, size_t length, struct evbuffer *output) {
    struct evbuffer *input = evbuffer_new();
    evbuffer_add(input, bytes, length);
    masker_run(masker, input, output);
    evbuffer_free(input);
}

static char *masked_by_model(const char *text) {
    char *masked = xstrdup(text);
    const char *secrets[] = {SECRET, OVERLAPPING};
    for (size_t i = 0; i < COUNT(secrets); i++)
        for (const char *at = text; (at = strstr(at, secrets[i])); at++)
            memset(masked + (at - text), '*', strlen(secrets[i]));
    return masked;
}

static void any_split_gives_the_same_output(UNUSED void **state) {
    static const char *const parts[] = {"ab", "abab-", "c", " ", SECRET, "-other", OVERLAPPING};
    uint64_t seed = 7;
    for (int round = 0; round < 5000; round++) {
        char text[256] = "", *end = text;
        for (int i = 0; i < 12; i++)
            end = stpcpy(end, parts[test_random(&seed) % COUNT(parts)]);
        Masker masker = {0};
        struct evbuffer *output = evbuffer_new();
        for (const char *at = text; at < end;) {
            size_t length = 1 + test_random(&seed) % (round % 2 ? 3 : 40);
            length = length < (size_t)(end - at) ? length : (size_t)(end - at);
            feed(&masker, at, length, output);
            at += length;
        }
        AUTO_FREE char *got = finish(&masker, output), *expected = masked_by_model(text);
        assert_string_equal(got, expected);
    }
}

static void a_slow_echo_gives_away_only_the_first_letters(UNUSED void **state) {
    Masker masker = {0};
    struct evbuffer *output = evbuffer_new();
    for (const char *at = SECRET; *at; at++) {
        feed(&masker, at, 1, output);
        if (masker_holds_little(&masker))
            masker_release(&masker, output);
    }
    AUTO_FREE char *got = finish(&masker, output);
    assert_string_equal(got, "abab***********");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_output),
        cmocka_unit_test(a_slow_echo_gives_away_only_the_first_letters),
    };
    mask_add_secret(SECRET);
    mask_add_secret(OVERLAPPING);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    mask_forget_all();
    return failures;
}
