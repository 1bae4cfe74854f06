/* E2B's network options as an egress policy: what is allowed beats what is denied, and everything
 * else may leave, within the operator's ceiling. */
#pragma once

#include "api/e2b/rest/call.h"

/* From the body of a create: what SandboxSpec.network takes, and the options to record. */
int network_from_create(const Caller *caller, json_t *body, json_t **ret_network,
                        json_t **ret_options, Error *error);
