/* What a policy would do with a URL. */
#pragma once

#include "policy/path.h"
#include "policy/policy.h"

typedef struct Url {
    Protocol protocol;
    HostPort host; /* its port is always set */
    char target[PATH_LENGTH_MAX + 2];
} Url;

/* With no scheme it is https. A scheme other than HTTP's or WebSocket's is raw TCP. */
int url_split(const char *text, Url *ret, Error *error);
/* The query borrows from `url`. */
PolicyQuery url_query(const Url *url, const char *method);

/* {"allowed", "rule", "message", "inspected", "depends_on_address", "credentials": [name]}.
 * `method` defaults to GET. `address`, which may be NULL, is what the name resolves to. */
int policy_explain(const Policy *policy, const char *url, const char *method, const char *address,
                   json_t **ret, Error *error);
