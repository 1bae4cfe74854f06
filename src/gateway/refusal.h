/* Why the gateway did not do what a guest asked, in words for the guest and the log. */
#pragma once

#include "policy/policy.h"

typedef struct Refusal {
    int status;        /* for HTTP */
    DecisionText text; /* with no rule, it is a failure and not a denial */
} Refusal;

/* These fill in `refusal` and return a negative errno. */
int refuse_by_policy(Refusal *refusal, const Decision *decision, const PolicyQuery *query);
/* For the rules that no policy can change, named "gateway:RULE". */
int refuse(Refusal *refusal, int status, const char *rule, const char *format, ...) PRINTF(4);
int refuse_for_error(Refusal *refusal, const Error *error);

#define REFUSAL_RULE_HEADER "X-Airlock-Rule"
