#include "tests/unit/policy/fixture.h"

#include <string.h>

#define RULES "[{'domain': 'API.Example.com.'}, {'wildcard_domain': '*.Cdn.example'}]"

static void allow_and_deny_rules_agree_on_every_variant(UNUSED void **state) {
    static const struct {
        const char *text;
        bool matches;
    } cases[] = {
        {"api.example.com", true},       {"API.EXAMPLE.COM", true},
        {"api.example.com.", true},      {"a.cdn.example", true},
        {"A.b._c.CDN.example.", true},   {"xn--bcher-kva.cdn.example", true},
        {"cdn.example", false},          {"acdn.example", false},
        {"a.cdn.example.org", false},    {"a.api.example.com", false},
        {"xapi.example.com", false},     {"api.example.co", false},
        {"api.example.com.test", false}, {"api-example.com", false},
    };
    AUTO_POLICY Policy *allowing = test_policy("{'egress': {'allow': " RULES "}}", NULL, NULL);
    AUTO_POLICY Policy *denying =
        test_policy("{'egress': {'default_action': 'allow', 'deny': " RULES "}}", NULL, NULL);
    for (size_t i = 0; i < COUNT(cases); i++)
        if (test_allows(allowing, "GET", cases[i].text) != cases[i].matches ||
            test_allows(denying, "GET", cases[i].text) == cases[i].matches)
            fail_msg("%s is misjudged", cases[i].text);
}

static void what_is_no_name_is_refused(UNUSED void **state) {
    static const char *const texts[] = {
        "",         ".",        "a.test..", ".a.test",    "a..test",      "user@a.test",
        "a.test/",  "a.test ",  "a test",   "a.test\n",   "*.a.test",     "b\xc3\xbc.test",
        "a%2etest", "a.test\\", "[a.test]", "[1.2.3.4]",  "::1",          "[::1",
        "[::1]x",   "a.test:",  "a.test:0", "a.test:080", "a.test:65536", "a.test:1:2",
        "a.test:+1"};
    HostPort parsed;
    for (size_t i = 0; i < COUNT(texts); i++)
        if (host_port_parse(texts[i], strlen(texts[i]), &parsed))
            fail_msg("\"%s\" was taken", texts[i]);
    assert_false(host_port_parse("a.test\0.b.test", 14, &parsed));
    assert_true(host_port_parse("[::1]:65535", 11, &parsed));
    assert_true(parsed.is_address && parsed.port == 65535);
}

static void lengths_are_those_of_dns(UNUSED void **state) {
    char text[256];
    HostName name;
    memset(text, 'a', sizeof text);
    assert_true(host_name_parse(text, 63, &name));
    assert_false(host_name_parse(text, 64, &name));
    text[63] = text[127] = text[191] = '.';
    assert_true(host_name_parse(text, 253, &name));
    assert_false(host_name_parse(text, 254, &name));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allow_and_deny_rules_agree_on_every_variant),
        cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(lengths_are_those_of_dns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
