/* Reads the bodies that create and change sandboxes. Results borrow from the body. */
#pragma once

#include "api/native/route.h"
#include "control/lifecycle.h"

/* On success, spec->network is the caller's to release. */
int create_request_read(const Call *call, SandboxSpec *spec, Error *error);

typedef struct SandboxUpdate {
    json_t *metadata;
    int64_t lifetime_ms;
    bool changes_policy;
    json_t *policy; /* NULL removes it */
} SandboxUpdate;
int update_request_read(const json_t *body, SandboxUpdate *update, Error *error);
