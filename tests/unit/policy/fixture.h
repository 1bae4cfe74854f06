/* Policies for tests, written as JSON with ' in place of ". */
#pragma once

#include "policy/policy.h"
#include "tests/unit/support/test.h"

json_t *test_json(const char *text);
/* `ceiling` and `private_ranges` may be NULL. */
Policy *test_policy(const char *document, const char *ceiling, const char *private_ranges);
/* The answer of policy_explain. `address` may be NULL. */
json_t *test_explain(const Policy *policy, const char *method, const char *url,
                     const char *address);
bool test_allows(const Policy *policy, const char *method, const char *url);
