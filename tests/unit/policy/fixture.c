#include "tests/unit/policy/fixture.h"

#include "policy/explain.h"
#include "policy/plan.h"

#include <string.h>

json_t *test_json(const char *text) {
    Error error;
    AUTO_FREE char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = NULL;
    assert_ok(json_parse(copy, strlen(copy), &value, &error));
    return value;
}

Policy *test_policy(const char *document, const char *ceiling, const char *private_ranges) {
    Error error;
    json_auto_t *own = test_json(document);
    json_auto_t *limit = ceiling ? test_json(ceiling) : NULL;
    json_auto_t *plan = NULL;
    assert_ok(plan_for_document(own, private_ranges, &plan, &error));
    if (limit)
        plan_add_limit(plan, "installation", limit);
    Policy *policy = NULL;
    assert_ok(policy_from_plan(plan, &policy, &error));
    return policy;
}

json_t *test_explain(const Policy *policy, const char *method, const char *url,
                     const char *address) {
    Error error;
    json_t *answer = NULL;
    assert_ok(policy_explain(policy, url, method, address, &answer, &error));
    return answer;
}

bool test_allows(const Policy *policy, const char *method, const char *url) {
    json_auto_t *answer = test_explain(policy, method, url, NULL);
    return json_get_bool(answer, "allowed");
}
