/* The sandbox state machine:  creating -> running -> deleting -> gone,  and failed from the first
 * two.
 *
 * A request is checked, recorded with an operation and returned from at once; the work follows in
 * its own task. So these may be called inside a transaction, and rolling it back undoes them. */
#pragma once

#include "control/operation.h"
#include "control/sandbox.h"

#define SANDBOX_NAME_MAX 256

/* Everything is borrowed, and all but `template` may be left out. */
typedef struct SandboxSpec {
    const char *id;       /* from id_new("sbx_"), for a caller that needs it in `environment` */
    const char *template; /* NAME, NAME:TAG or NAME@sha256:HEX */
    const char *name;
    Shape shape;
    json_t *environment;
    json_t *metadata;
    json_t *network;     /* what egress_admit takes; NULL lets nothing out */
    int64_t lifetime_ms; /* counted from when it is ready */
    bool leased;         /* lives only while a client holds it: see sandbox_hold */
} SandboxSpec;

typedef struct Handle {
    Id operation_id;
    Id sandbox_id;
} Handle;

/* An unknown template is -ENOENT, and a host without the memory -ENOMEM. */
int sandbox_create(const Caller *caller, const SandboxSpec *spec, Handle *ret, Error *error);
/* Deleting twice gives the first operation again. Rows that refer to the sandbox must cascade. */
int sandbox_delete(const Sandbox *sandbox, Handle *ret, Error *error);

/* The sandbox is deleted `lifetime_ms` from now, whatever was set before. */
int sandbox_set_lifetime(const Sandbox *sandbox, int64_t lifetime_ms, int64_t *ret_expires_at,
                         Error *error);
/* Keeps a leased sandbox alive until the calling task is cancelled or the sandbox ends. It goes a
 * second after its last holder, or 15 s after it is ready if none comes. */
int sandbox_hold(const Sandbox *sandbox, Error *error);
