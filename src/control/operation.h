/* Operations: the record of a change to a sandbox, kept for a day after it ends. */
#pragma once

#include "base/clock.h"
#include "control/keys.h"

typedef enum OperationState {
    OPERATION_RUNNING,
    OPERATION_SUCCEEDED,
    OPERATION_FAILED
} OperationState;

typedef struct Operation {
    Id id; /* "op_..." */
    Id sandbox_id;
    char kind[40]; /* "create_sandbox", "delete_sandbox", "update_sandbox" */
    OperationState state;
    char
        result_state[16]; /* once it has succeeded: the sandbox's, such as "running" or "deleted" */
    Error error;          /* once it has failed */
    int64_t created_at, completed_at;
} Operation;

const char *operation_state_name(OperationState state);

/* A malformed id is -EINVAL; an unknown one, or another tenant's, is -ENOENT. */
int operation_get(const Caller *caller, const char *id, Operation *ret, Error *error);
/* As operation_get, once it has ended or the deadline has passed: look at ret->state. */
int operation_wait(const Caller *caller, const char *id, Deadline deadline, Operation *ret,
                   Error *error);

int operation_begin(const char *tenant_id, const char *sandbox_id, const char *kind, Id *ret,
                    Error *error);
/* Ends the sandbox's unfinished operations of this kind: with `failure`, or else `result_state`. */
int operation_finish(const char *sandbox_id, const char *kind, const char *result_state,
                     const Error *failure, Error *error);
int operations_expire(Error *error);
