/* OAuth2 access tokens by client credentials (RFC 6749) or token exchange (RFC 8693). A token is
 * kept until shortly before it expires, and then renewed by its refresh token if it came with one.
 */
#pragma once

#include "policy/credential.h"
#include "secrets/fetch.h"

typedef struct TokenRequest {
    const Oauth2Spec *spec;
    const char *client_secret; /* may be NULL in an exchange */
    const char *subject_token; /* set for an exchange */
    const char *owner;         /* tokens are shared only under the same owner */
    const FetchGuard *guard;   /* where the token URL may lead */
} TokenRequest;

/* Call it from a task. Callers that want the same token share one request. */
int oauth2_token(const TokenRequest *request, char **ret, int64_t *ret_ttl_ms, Error *error);
/* No call may be under way. */
void oauth2_forget_all(void);
