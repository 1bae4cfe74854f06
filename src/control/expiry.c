#include "control/expiry.h"

#include "base/log.h"
#include "base/task.h"
#include "control/lifecycle.h"
#include "store/db.h"

#define SWEEP_MAX_MS 60000
#define SWEEP_BATCH 256 /* each starts a task */
#define SWEEP_BATCH_PAUSE_MS 100
#define LEASE_RENEWAL_MS (LEASE_MS / 3)
#define LEASE_GRACE_MS 3000
#define LIFETIME_MAX_MS (3650 * 24 * 3600 * 1000LL)

static Task *sweeper;
static Condition rescheduled;
static int64_t next_sweep;
static json_t *holders; /* sandbox id -> how many hold its lease */

static int sweep(Error *error) {
    json_auto_t *due = NULL;
    AUTO_TRANSACTION transaction = {0};
    TRY(db_begin(&transaction, error));
    int64_t now = clock_unix_ms();
    TRY(db_query(&due, error,
                 "SELECT * FROM sandboxes WHERE (expires_at <= $1 OR lease_expires_at <= $1) "
                 "AND state != 'deleting' LIMIT $2",
                 "Ii", now, SWEEP_BATCH));
    if (json_array_size(due) == SWEEP_BATCH)
        expiry_notice(now + SWEEP_BATCH_PAUSE_MS);
    for (size_t i = 0; i < json_array_size(due); i++) {
        AUTO_SANDBOX Sandbox *sandbox = sandbox_from_row(json_array_get(due, i));
        TRY(sandbox_delete(sandbox, &(Handle){0}, error));
    }
    TRY(operations_expire(error));
    json_auto_t *next = NULL;
    TRY(db_query_row(
        &next, error,
        "SELECT (SELECT MIN(expires_at) FROM sandboxes WHERE expires_at > $1) AS lifetime, "
        "(SELECT MIN(lease_expires_at) FROM sandboxes WHERE lease_expires_at > $1) AS lease",
        "I", now));
    expiry_notice(json_get_integer(next, "lifetime"));
    expiry_notice(json_get_integer(next, "lease"));
    return db_commit(&transaction, error);
}

static void keep_sweeping(UNUSED void *unused) {
    while (!task_is_cancelled()) {
        int64_t now = clock_unix_ms();
        if (now < next_sweep) {
            condition_wait(&rescheduled, deadline_in(next_sweep - now));
            continue;
        }
        next_sweep = now + SWEEP_MAX_MS;
        Error error;
        if (sweep(&error) < 0) {
            log_warning("cannot delete expired sandboxes: %s", error.message);
            next_sweep = now + 1000;
        }
    }
}

void expiry_notice(int64_t unix_ms) {
    if (unix_ms > 0 && unix_ms < next_sweep) {
        next_sweep = unix_ms;
        condition_wake(&rescheduled);
    }
}

void expiry_start(void) {
    next_sweep = 0;
    holders = json_object();
    sweeper = task_start(keep_sweeping, NULL);
}

void expiry_stop(void) {
    task_stop(TAKE(sweeper));
    json_decref(TAKE(holders));
}

int sandbox_set_lifetime(const Sandbox *sandbox, int64_t lifetime_ms, int64_t *ret_expires_at,
                         Error *error) {
    if (lifetime_ms < 0 || lifetime_ms > LIFETIME_MAX_MS)
        return error_field(error, EINVAL, "lifetime", "a lifetime is from 0 to %lld seconds",
                           LIFETIME_MAX_MS / 1000);
    int64_t now = clock_unix_ms();
    int changed = db_execute(
        error,
        "UPDATE sandboxes SET expires_at = $2, updated_at = $3 WHERE id = $1 AND state != 'deleting'",
        "sII", sandbox->id.text, now + lifetime_ms, now);
    TRY(changed);
    if (!changed)
        return error_set(error, ENOENT, "there is no sandbox %s", sandbox->id.text);
    expiry_notice(now + lifetime_ms);
    if (ret_expires_at)
        *ret_expires_at = now + lifetime_ms;
    return 0;
}

static int extend_lease(const char *id, int64_t milliseconds, Error *error) {
    int64_t until = clock_unix_ms() + milliseconds;
    TRY(db_execute(error, "UPDATE sandboxes SET lease_expires_at = $2 WHERE id = $1 AND leased = 1",
                   "sI", id, until));
    expiry_notice(until);
    return 0;
}

static void keep_renewing(void *id) {
    do
        extend_lease(id, LEASE_MS, NULL);
    while (task_sleep(LEASE_RENEWAL_MS) == 0);
}

static int64_t count_holder(const char *id, int change) {
    int64_t count = json_get_integer(holders, id) + change;
    if (count > 0)
        json_object_set_new(holders, id, json_integer(count));
    else
        json_object_del(holders, id);
    return count;
}

int sandbox_hold(const Sandbox *sandbox, Error *error) {
    Id id = sandbox->id;
    count_holder(id.text, 1);
    Task *renewer = task_start(keep_renewing, id.text);
    int result = sandbox_await_end(sandbox, error);
    task_stop(renewer);
    if (count_holder(id.text, -1) <= 0)
        extend_lease(id.text, LEASE_GRACE_MS, NULL);
    return result;
}
