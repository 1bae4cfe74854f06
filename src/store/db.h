/* The process's database, used from tasks. Write SQL that SQLite and PostgreSQL both take: $1
 * parameters, TEXT and BIGINT columns, times as Unix milliseconds, booleans as 0 or 1.
 * Any call here may wait; none is cancelled. */
#pragma once

#include "base/json.h"

/* Opens or creates the file, and applies each store/migrations/NNNN_name.sql that it lacks. */
int db_open(const char *path, Error *error);
void db_close(void);

/* `types` has a letter per parameter:
 *   s  const char *, NULL for null      i  int      I  int64_t      N  int64_t, 0 for null
 *   j  const json_t *, stored as its text, NULL for null
 * A row is an object keyed by column name. A broken uniqueness rule gives -EEXIST, and a broken
 * foreign key -ENOENT. */

/* Returns how many rows changed. */
int db_execute(Error *error, const char *sql, const char *types, ...);
/* *ret is an array of rows. */
int db_query(json_t **ret, Error *error, const char *sql, const char *types, ...);
/* 1 with the first row, or 0 if there is none. */
int db_query_row(json_t **ret, Error *error, const char *sql, const char *types, ...);
/* Parses a column that was stored with 'j'. A new reference, or NULL. */
json_t *db_row_json(const json_t *row, const char *column);

/* A transaction belongs to the calling task, and keeps every other task away from the database, so
 * wait for nothing else inside one. They nest. Leaving the scope without a commit rolls back:
 *
 *     AUTO_TRANSACTION transaction = {0};
 *     TRY(db_begin(&transaction, error));
 *     ...
 *     return db_commit(&transaction, error);
 */
typedef struct Transaction {
    int depth;
} Transaction;
int db_begin(Transaction *transaction, Error *error);
int db_commit(Transaction *transaction, Error *error);
void db_rollback(Transaction *transaction);
#define AUTO_TRANSACTION CLEANUP(db_rollback) Transaction

/* A commit survives the death of this process. After this, it also survives a power cut. Call it
 * outside a transaction, for what outlives the host's sandboxes: keys, secrets, policies. */
int db_sync(Error *error);
