#include "policy/document.h"

#include "policy/plan.h"
#include "policy/suggest.h"
#include "tests/unit/policy/fixture.h"

#include <string.h>

#define RULE(text) "{'egress': {'allow': [" text "]}}"
#define CREDENTIAL(text) "{'egress': {}, 'credentials': [{" text "}]}"
#define BOUND(text) CREDENTIAL("'host': 'a.test', 'secret': 'k', " text)
#define SPACE(interception, destination, header, methods)                                          \
    "{'egress': {}, 'tls_interception': '" interception "', 'network_credential_rules': [{"        \
    "'rule_id': 'r', 'destination': {" destination "}, 'supported_http_methods': [" methods "],"   \
    "'credential_header_bindings': [{'header_name': '" header "', "                                \
    "'credential_reference_id': 'id'}]}]}"

static void a_refusal_names_the_field(UNUSED void **state) {
    static const char *const cases[][2] = {
        {"{}", "egress"},
        {"{'egress': []}", "egress"},
        {"{'egress': {}, 'version': 'v2'}", "version"},
        {"{'egress': {}, 'credentails': []}", "credentails"},
        {"{'egress': {}, 'tls_interception': 'maybe'}", "tls_interception"},
        {"{'egress': {}, 'profiles': ['A']}", "profiles[0]"},
        {"{'egress': {'default_action': 'permit'}}", "egress.default_action"},
        {"{'egress': {'rules': ['a.test']}}", "egress.rules[0].action"},
        {RULE("'a.test', 7"), "egress.allow[1]"},
        {RULE("'a*.test'"), "egress.allow[0]"},
        {RULE("'*.'"), "egress.allow[0]"},
        {RULE("''"), "egress.allow[0]"},
        {RULE("':80'"), "egress.allow[0]"},
        {RULE("{}"), "egress.allow[0]"},
        {RULE("{'domain': 'a.test', 'ip': '8.8.8.8'}"), "egress.allow[0]"},
        {RULE("{'domain': 'test'}"), "egress.allow[0].domain"},
        {RULE("{'domain': '8.8.8.8'}"), "egress.allow[0].domain"},
        {RULE("{'wildcard_domain': 'a.test'}"), "egress.allow[0].wildcard_domain"},
        {RULE("{'ip': '8.8.8.0/24'}"), "egress.allow[0].ip"},
        {RULE("{'cidr': '::/129'}"), "egress.allow[0].cidr"},
        {RULE("{'host': 'a.test', 'ports': [0]}"), "egress.allow[0].ports[0]"},
        {RULE("{'host': 'a.test', 'ports': ['9-8']}"), "egress.allow[0].ports[0]"},
        {RULE("{'host': 'a.test', 'port': []}"), "egress.allow[0].port"},
        {RULE("{'host': 'a.test', 'methods': []}"), "egress.allow[0].methods"},
        {RULE("{'host': 'a.test', 'methods': ['GET POST']}"), "egress.allow[0].methods[0]"},
        {RULE("{'host': 'a.test', 'paths': ['v1']}"), "egress.allow[0].paths[0]"},
        {RULE("{'host': 'a.test', 'paths': ['/v1*']}"), "egress.allow[0].paths[0]"},
        {RULE("{'host': 'a.test', 'path': '/v1'}"), "egress.allow[0].path"},
        {CREDENTIAL("'host': 'a.test'"), "credentials[0].secret"},
        {CREDENTIAL("'host': '*', 'secret': 'k'"), "credentials[0].host"},
        {CREDENTIAL("'host': '*.com', 'secret': 'k'"), "credentials[0].host"},
        {CREDENTIAL("'host': 'a.test', 'header': 'a', 'template': '${k'"),
         "credentials[0].template"},
        {BOUND("'header': 'Host'"), "credentials[0].header"},
        {BOUND("'header': 'a: b'"), "credentials[0].header"},
        {BOUND("'type': 'bearer', 'header': 'a'"), "credentials[0].header"},
        {BOUND("'username': 'a\\nb'"), "credentials[0].username"},
        {BOUND("'env': ['A=B']"), "credentials[0].env[0]"},
        {BOUND("'client_id': 'a', 'token_url': 'http://a.test'"), "credentials[0].token_url"},
        {BOUND("'client_id': 'a', 'token_url': 'https://a@b.test'"), "credentials[0].token_url"},
        {SPACE("off", "'exact_host': 'a.test'", "A", "'GET'"), "network_credential_rules"},
        {SPACE("on", "'exact_host': '*.a.test'", "A", "'GET'"),
         "network_credential_rules[0].destination.exact_host"},
        {SPACE("on", "'exact_host': 'a.test', 'path_prefix': '/..'", "A", "'GET'"),
         "network_credential_rules[0].destination.path_prefix"},
        {SPACE("on", "'exact_host': 'a.test'", "A", ""),
         "network_credential_rules[0].supported_http_methods"},
        {SPACE("on", "'exact_host': 'a.test'", "X-Space-Id", "'GET'"),
         "network_credential_rules[0].credential_header_bindings[0].header_name"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Error error = {0};
        json_auto_t *document = test_json(cases[i][0]);
        if (document_check(document, DOCUMENT_SANDBOX, &error) == 0)
            fail_msg("%s was taken", cases[i][0]);
        assert_string_equal(error.field, cases[i][1]);
        assert_contains(error.message, cases[i][1]);
    }
}

static void sizes_are_bounded(UNUSED void **state) {
    Error error;
    json_auto_t *document = test_json(RULE(""));
    json_t *allow = json_object_get(json_object_get(document, "egress"), "allow");
    for (int i = 0; i < LAYER_RULES_MAX; i++)
        json_array_append_new(allow, json_sprintf("host-%d.test", i));
    assert_ok(document_check(document, DOCUMENT_SANDBOX, &error));
    json_array_append_new(allow, json_string("one-more.test"));
    assert_int_equal(document_check(document, DOCUMENT_SANDBOX, &error), -EINVAL);
    assert_contains(error.message, "more than 1000");
}

/* The guest chooses what is in the log. */
static void a_draft_is_valid_and_allows_all_that_was_allowed(UNUSED void **state) {
    static const char *const pieces[] = {"/a",  "/b", "/c",   "/d", "/e", "/*",   "/x*",
                                         "/..", "/",  "/%2f", "/%", "/;", "/%41", "/\\"};
    static const char *const hosts[] = {"a.test", "B.test.", "*.test", "*"};
    uint64_t seed = 5;
    for (int round = 0; round < 300; round++) {
        Error error;
        json_auto_t *entries = json_array();
        size_t choices = round % 2 ? COUNT(pieces) : 7;
        for (int i = 0; i < round % 40; i++) {
            const char *first = pieces[test_random(&seed) % choices];
            const char *second = pieces[test_random(&seed) % choices];
            json_array_append_new(entries, json_pack("{ss ss si ss ss+}", "action", "allow", "host",
                                                     hosts[i % 4], "port", 443, "method", "GET",
                                                     "path", first, second));
        }
        json_auto_t *draft = policy_suggest(entries, NULL, false);
        json_auto_t *plan = NULL;
        AUTO_POLICY Policy *policy = NULL;
        assert_ok(plan_for_document(json_object_get(draft, "policy"), NULL, &plan, &error));
        assert_ok(policy_from_plan(plan, &policy, &error));
        for (size_t i = 0; i < json_array_size(entries); i += 4) {
            AUTO_FREE char *url =
                xasprintf("a.test%s", json_get_string(json_array_get(entries, i), "path"));
            assert_true(test_allows(policy, "GET", url));
            assert_false(test_allows(policy, "POST", url));
        }
        assert_false(test_allows(policy, "GET", "c.test/a/a"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_names_the_field),
        cmocka_unit_test(sizes_are_bounded),
        cmocka_unit_test(a_draft_is_valid_and_allows_all_that_was_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
