#include "control/idempotency.h"

#include "base/task.h"
#include "base/text.h"
#include "store/db.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#define SWEEP_INTERVAL_MS 60000

typedef struct BriefRecord {
    Digest key, request;
    Deadline expiry; /* FOREVER while it runs */
    int status;
    char *reply;
    size_t cost;
    Condition ended;
    UT_hash_handle hh;
    TAILQ_ENTRY(BriefRecord) by_age;
} BriefRecord;

static BriefRecord *brief_records;
static TAILQ_HEAD(, BriefRecord) brief_results = TAILQ_HEAD_INITIALIZER(brief_results);
static size_t brief_bytes;

static int replay(const Attempt *attempt, const char *request_hash, int status, const char *reply,
                  Outcome *ret, Error *error) {
    if (!text_equal(request_hash, attempt->request.hex)) {
        int result = error_set(error, EEXIST,
                               "this Idempotency-Key was already used for a different request");
        error_set_reason(error, "idempotency_conflict");
        return result;
    }
    *ret = (Outcome){status, reply ? json_loads(reply, JSON_ALLOW_NUL, NULL) : NULL, true};
    return 0;
}

static int sweep(int64_t now, Error *error) {
    static Deadline next;
    if (clock_monotonic_ms() < next)
        return 0;
    next = deadline_in(SWEEP_INTERVAL_MS);
    return db_execute(error, "DELETE FROM idempotency_records WHERE expires_at <= $1", "I", now);
}

int idempotent_run(const Attempt *attempt, Outcome *ret, Error *error) {
    int64_t now = clock_unix_ms();
    TRY(sweep(now, error));
    AUTO_TRANSACTION transaction = {0};
    TRY(db_begin(&transaction, error));
    json_auto_t *row = NULL;
    TRY(db_query_row(&row, error, "SELECT * FROM idempotency_records WHERE key_hash = $1", "s",
                     attempt->key.hex));
    if (row)
        return replay(attempt, json_get_string(row, "request_hash"),
                      (int)json_get_integer(row, "status"), json_get_string(row, "reply"), ret,
                      error);

    Outcome outcome = {0};
    TRY(attempt->run(attempt->context, &outcome, error));
    json_auto_t *reply = outcome.reply;
    TRY(db_execute(error,
                   "INSERT INTO idempotency_records (key_hash, request_hash, status, reply, "
                   "expires_at) VALUES ($1, $2, $3, $4, $5)",
                   "ssijI", attempt->key.hex, attempt->request.hex, outcome.status, reply,
                   now + IDEMPOTENCY_LIFETIME_MS));
    TRY(db_commit(&transaction, error));
    *ret = (Outcome){outcome.status, TAKE(reply), false};
    return 0;
}

static void brief_record_free(BriefRecord *record) {
    HASH_DEL(brief_records, record); /* NOLINT(clang-analyzer-core.NullDereference) */
    free(record->reply);
    free(record);
}

static void drop_old_results(void) {
    Deadline now = clock_monotonic_ms();
    for (BriefRecord *oldest; (oldest = TAILQ_FIRST(&brief_results));) {
        if (oldest->expiry > now && brief_bytes <= IDEMPOTENCY_BRIEF_BYTES_MAX)
            return;
        TAILQ_REMOVE(&brief_results, oldest, by_age);
        brief_bytes -= oldest->cost;
        brief_record_free(oldest);
    }
}

static void keep_result(BriefRecord *record, const Outcome *outcome) {
    record->expiry = deadline_in(IDEMPOTENCY_BRIEF_LIFETIME_MS);
    record->status = outcome->status;
    record->reply = outcome->reply ? json_print(outcome->reply) : NULL;
    record->cost = sizeof *record + (record->reply ? strlen(record->reply) : 0);
    brief_bytes += record->cost;
    TAILQ_INSERT_TAIL(&brief_results, record, by_age);
    drop_old_results();
}

int idempotent_run_briefly(const Attempt *attempt, Outcome *ret, Error *error) {
    drop_old_results();
    BriefRecord *record;
    for (;;) {
        HASH_FIND(hh, brief_records, attempt->key.bytes, sizeof attempt->key.bytes, record);
        if (!record)
            break;
        if (record->expiry != FOREVER || !text_equal(record->request.hex, attempt->request.hex))
            return replay(attempt, record->request.hex, record->status, record->reply, ret, error);
        if (condition_wait(&record->ended, FOREVER) < 0)
            return error_set(error, ECANCELED, "the request was cancelled");
    }

    record = NEW(BriefRecord);
    *record = (BriefRecord){.key = attempt->key, .request = attempt->request, .expiry = FOREVER};
    HASH_ADD(hh, brief_records, key.bytes, sizeof record->key.bytes, record);
    int result = attempt->run(attempt->context, ret, error);
    condition_wake(&record->ended);
    if (result < 0)
        brief_record_free(record);
    else
        keep_result(record, ret);
    return result;
}
