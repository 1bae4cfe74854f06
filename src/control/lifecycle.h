/* The sandbox state machine:  creating -> running -> deleting -> gone,  and failed from the first
 * two.
 *
 * A request is checked, recorded with an operation and returned from at once; the work follows in
 * its own task. So these may be called inside a transaction, and rolling it back undoes them. */
#pragma once

#include "control/expiry.h"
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

/* Brings the records and a node that has just connected into line. A NodeObserver. */
int lifecycle_reconcile(const char *node_id, json_t *sandboxes, Error *error);
int lifecycle_record_failure(const char *sandbox_id, const char *reason, const char *message,
                             Error *error);
/* Cancels the work in progress, which the next start takes up again. */
void lifecycle_stop(void);
