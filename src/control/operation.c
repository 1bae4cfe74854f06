#include "control/operation.h"

#include "base/text.h"
#include "control/sandbox.h"
#include "store/db.h"

#define OPERATION_KEPT_MS (24 * 3600 * 1000LL)

static const char *const state_names[] = {"running", "succeeded", "failed"};

const char *operation_state_name(OperationState state) {
    return state_names[state];
}

int operation_get(const Caller *caller, const char *id, Operation *ret, Error *error) {
    if (!id_is_valid(id, "op_"))
        return error_field(error, EINVAL, "operation_id", "\"%.80s\" is not an operation id", id);
    json_auto_t *row = NULL;
    TRY(db_query_row(&row, error, "SELECT * FROM operations WHERE id = $1 AND tenant_id = $2", "ss",
                     id, caller->tenant_id.text));
    if (!row)
        return error_set(error, ENOENT, "there is no operation %s", id);
    *ret = (Operation){.id = id_from(id),
                       .sandbox_id = id_from(json_get_string(row, "sandbox_id")),
                       .created_at = json_get_integer(row, "created_at"),
                       .completed_at = json_get_integer(row, "completed_at")};
    TEXT_COPY(ret->kind, json_get_string(row, "kind"));
    TEXT_COPY(ret->result_state, json_get_string(row, "result_state"));
    for (size_t i = 0; i < COUNT(state_names); i++)
        if (text_equal(json_get_string(row, "state"), state_names[i]))
            ret->state = (OperationState)i;
    json_auto_t *failure = db_row_json(row, "error");
    if (failure)
        error_from_json(failure, &ret->error);
    return 0;
}

int operation_wait(const Caller *caller, const char *id, Deadline deadline, Operation *ret,
                   Error *error) {
    for (;;) {
        TRY(operation_get(caller, id, ret, error));
        if (ret->state != OPERATION_RUNNING)
            return 0;
        int result = sandbox_await_change(ret->sandbox_id.text, deadline, error);
        if (result < 0)
            return result == -ETIMEDOUT ? 0 : result;
    }
}

int operation_begin(const char *tenant_id, const char *sandbox_id, const char *kind, Id *ret,
                    Error *error) {
    Id id = id_new("op_");
    TRY(db_execute(error,
                   "INSERT INTO operations (id, tenant_id, sandbox_id, kind, state, created_at) "
                   "VALUES ($1, $2, $3, $4, 'running', $5)",
                   "ssssI", id.text, tenant_id, sandbox_id, kind, clock_unix_ms()));
    *ret = id;
    return 0;
}

int operation_finish(const char *sandbox_id, const char *kind, const char *result_state,
                     const Error *failure, Error *error) {
    json_auto_t *stored = failure ? error_to_json(failure) : NULL;
    TRY(db_execute(
        error,
        "UPDATE operations SET state = $3, result_state = $4, error = $5, completed_at = $6 "
        "WHERE sandbox_id = $1 AND kind = $2 AND completed_at IS NULL",
        "ssssjI", sandbox_id, kind, state_names[failure ? OPERATION_FAILED : OPERATION_SUCCEEDED],
        failure ? NULL : result_state, stored, clock_unix_ms()));
    sandbox_announce_change(sandbox_id);
    return 0;
}

int operations_expire(Error *error) {
    return db_execute(error, "DELETE FROM operations WHERE completed_at < $1", "I",
                      clock_unix_ms() - OPERATION_KEPT_MS);
}
