/* Tenants and their API keys. */
#pragma once

#include "base/error.h"
#include "base/id.h"

#include <stdint.h>

/* Who is asking. Functions that take one see only that tenant's objects; another's are -ENOENT. */
typedef struct Caller {
    Id tenant_id;
    Id key_id;
    bool is_operator; /* may also change the installation: tenants, ceilings, profiles */
} Caller;

typedef struct ApiKey {
    Id id;
    char secret[48]; /* "e2b_" and 40 hex digits, the one form that every E2B SDK takes */
} ApiKey;

typedef struct Tenant {
    Id id;
    char name[64];
    int64_t created_at;
} Tenant;

/* -EKEYREJECTED unless `secret` is a key. NULL is fine. */
int key_authenticate(const char *secret, Caller *ret, Error *error);

/* For operators: makes a tenant and its first key, which is never available again. */
int tenant_create(const Caller *caller, const char *name, Tenant *ret_tenant, ApiKey *ret_key,
                  Error *error);
/* For operators: looks a tenant up by id or name. */
int tenant_find(const Caller *caller, const char *id_or_name, Tenant *ret, Error *error);

/* At first start, makes the tenant "default" with an operator's key, and leaves that key in
 * DATA/operator.key (mode 0600) for `airlock env`. */
int keys_bootstrap(const char *data_dir, Error *error);
