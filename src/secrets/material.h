/* Turns secret values into what a gateway puts in a request. */
#pragma once

#include "policy/credential.h"
#include "secrets/fetch.h"

/* Non-empty, bounded and on one line. The error never quotes it. */
int secret_value_check(const char *value, Error *error);

/* The reply to EGRESS_OP_CREDENTIAL. `values` maps each of the credential's secrets to its value,
 * which stays good for `ttl_ms`. `owner` and `guard` are as in TokenRequest. This may wait. */
int credential_material(const Credential *credential, const json_t *values, int64_t ttl_ms,
                        const char *owner, const FetchGuard *guard, json_t **ret, Error *error);
