/* Scopes nest inside a tenant, and are written as
 *   organization   project:web   project:web/user:ann   user:ann   sandbox:sbx_...
 * A sandbox sees its own scope and those above it, and no other. */
#pragma once

#include "base/error.h"

#define SCOPE_ORGANIZATION "organization"
#define SCOPE_DEPTH_MAX 4

typedef struct Scope {
    char text[192];
} Scope;

/* NULL and "" are the organization. */
int scope_parse(const char *text, Scope *ret, Error *error);
/* As scope_parse, for a scope that can hold sandboxes. */
int scope_parse_group(const char *text, Scope *ret, Error *error);
Scope scope_of_sandbox(const char *sandbox_id);
/* NULL unless it is a sandbox's own scope. */
const char *scope_sandbox_id(const Scope *scope);

/* Widest first. Places past `count` hold "", which names no scope. */
typedef struct ScopeChain {
    Scope scopes[SCOPE_DEPTH_MAX];
    size_t count;
} ScopeChain;
/* What a sandbox in `group` sees. `sandbox_id` may be NULL. */
ScopeChain scope_chain(const Scope *group, const char *sandbox_id);
