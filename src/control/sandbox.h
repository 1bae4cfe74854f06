/* Sandboxes as the database records them. control/lifecycle.h changes their state. */
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "control/keys.h"
#include "image/shape.h"

typedef enum SandboxState {
    SANDBOX_CREATING,
    SANDBOX_RUNNING,
    SANDBOX_FAILED,
    SANDBOX_DELETING,
} SandboxState;

/* A copy of the record, as it stood when it was read. Times are Unix ms, and 0 when unset. */
typedef struct Sandbox {
    Id id; /* "sbx_..." */
    Id tenant_id;
    Id node_id;
    const char *name; /* or NULL */
    SandboxState state;
    const char *failure_reason; /* when failed: a token such as "guest_panic", and a sentence */
    const char *failure_message;
    const char *template;        /* as the client wrote it */
    const char *template_name;   /* the template's own name */
    const char *template_digest; /* "sha256:..."; NULL until it runs */
    Shape requested;             /* 0 where the client left the choice to the template */
    Shape shape;
    json_t *metadata;
    int64_t expires_at, ready_at, created_at, updated_at;
    json_t *row; /* owns the strings */
} Sandbox;

void sandbox_free(Sandbox *sandbox);
DEFINE_CLEANUP(Sandbox, sandbox_free)
#define AUTO_SANDBOX CLEANUP(sandbox_free_at)

const char *sandbox_state_name(SandboxState state);

/* A malformed id is -EINVAL; an unknown one, or another tenant's, is -ENOENT. */
int sandbox_get(const Caller *caller, const char *id, Sandbox **ret, Error *error);
/* With no tenant check, for a request that proved its right by a token tied to this sandbox. */
int sandbox_load(const char *id, Sandbox **ret, Error *error);
/* From a row of `SELECT * FROM sandboxes`, which may have further columns. */
Sandbox *sandbox_from_row(json_t *row);

typedef struct SandboxList {
    Sandbox **items;
    size_t count;
    bool has_more;
} SandboxList;
/* Newest first, continuing after `after_id` unless that is NULL. */
int sandbox_list(const Caller *caller, const char *after_id, size_t limit, SandboxList *ret,
                 Error *error);
void sandbox_list_done(SandboxList *list);

/* Replaces the metadata whole. */
int sandbox_set_metadata(const Sandbox *sandbox, const json_t *metadata, Error *error);

/* Waits while the sandbox is being created, then gives -EHOSTDOWN (reason "sandbox_not_running")
 * unless it runs. */
int sandbox_await_running(const Sandbox *sandbox, Deadline deadline, Error *error);
/* Waits until the sandbox has failed or is being deleted, and gives that -EHOSTDOWN. */
int sandbox_await_end(const Sandbox *sandbox, Error *error);
/* Wakes those two, and whoever waits for one of the sandbox's operations. */
void sandbox_announce_change(const char *id);
int sandbox_await_change(const char *id, Deadline deadline, Error *error);
