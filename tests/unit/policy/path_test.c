#include "tests/unit/policy/fixture.h"

#define ALLOWING(rule) "{'egress': {'allow': [{'host': 'a.test', " rule "}]}}"
#define DENYING(rule) "{'egress': {'allow': 'a.test', 'deny': [{'host': 'a.test', " rule "}]}}"
#define EXPECT(document, expected, ...)                                                            \
    expect(document, expected, (const char *const[]){__VA_ARGS__, NULL})

/* Each of these is /admin to some server. */
#define DETOURS                                                                                    \
    "/v1/../admin", "/v1/%2e%2E/admin", "/v1/.%2e/admin", "/v1/..;x/admin", "/v1/..%20/admin",     \
        "/v1/..%2fadmin", "/v1/x%2F..%2F..%2Fadmin", "/v1/..\\admin", "/v1/..%5cadmin",            \
        "/v1/%252e%252e/admin", "/v1/%c0%ae%c0%ae/admin", "/v1/..%00/admin", "/v1/%u002e./admin",  \
        "/v1//../admin", "/v1/#/../../admin", "/./admin", "//admin", "/;x/admin",                  \
        "http://a.test/admin"

static void expect(const char *document, bool expected, const char *const *targets) {
    AUTO_POLICY Policy *policy = test_policy(document, NULL, NULL);
    for (; *targets; targets++) {
        PolicyQuery query = {"a.test", .port = 443, .protocol = PROTOCOL_TLS, .method = "GET",
                             .target = *targets};
        if (policy_decide(policy, &query).allowed != expected)
            fail_msg("%s is misjudged by %s", *targets, document);
    }
}

static void a_prefix_matches_whole_segments(UNUSED void **state) {
    EXPECT(ALLOWING("'paths': '/v1/'"), true, "/v1", "/v1/", "/v1/a/b", "/v1?x=/../", "/%761/a",
           "/v1/a%20b", "/v1/.well-known", "/v1/a...b", "/v1/100%25");
    EXPECT(ALLOWING("'paths': '/v1/'"), false, "/", "/v", "/v10", "/V1", "/v1;x", "/x/v1", "*", "");
    EXPECT(ALLOWING("'paths': '/repos/*/issues'"), true, "/repos/a/issues", "/repos/a/issues/1");
    EXPECT(ALLOWING("'paths': '/repos/*/issues'"), false, "/repos/issues", "/repos/a/b/issues",
           "/repos/a", "/repos/");
}

static void no_variant_leaves_an_allowed_prefix(UNUSED void **state) {
    EXPECT(ALLOWING("'paths': '/v1'"), false, DETOURS);
    EXPECT(ALLOWING("'paths': '/v1', 'percent_encoding': 'allow_slashes'"), false, DETOURS);
}

static void no_variant_enters_a_denied_prefix(UNUSED void **state) {
    EXPECT(DENYING("'paths': '/admin'"), false, DETOURS, "/admin", "/ADMIN/x", "/%61dmin",
           "/admin;x=1/y", "/admin%2fx", "/admin?x");
    EXPECT(DENYING("'paths': '/admin/x', 'percent_encoding': 'allow_slashes'"), false, DETOURS,
           "/admin%2Fx");
    EXPECT(DENYING("'paths': '/admin'"), true, "/", "/administrator", "/v1/admin", "/?/admin");
}

static void encoded_slashes_need_opting_in(UNUSED void **state) {
    EXPECT(ALLOWING("'paths': '/p'"), false, "/p/group%2Fname");
    EXPECT(ALLOWING("'paths': '/p', 'percent_encoding': 'allow_slashes'"), true, "/p/group%2Fname");
    EXPECT(ALLOWING("'paths': '/p', 'percent_encoding': 'allow_slashes'"), false, "/p%2Fname");
    EXPECT(ALLOWING("'methods': 'GET'"), true, "/@scope%2fname", "//anything");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_matches_whole_segments),
        cmocka_unit_test(no_variant_leaves_an_allowed_prefix),
        cmocka_unit_test(no_variant_enters_a_denied_prefix),
        cmocka_unit_test(encoded_slashes_need_opting_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
