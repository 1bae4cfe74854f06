#include "store/migrate.h"

#include "base/asset.h"
#include "base/clock.h"
#include "base/text.h"
#include "store/db.h"

#include <stdlib.h>

int db_migrate(Error *error) {
    AUTO_TRANSACTION transaction = {0};
    TRY(db_begin(&transaction, error));
    TRY(db_run_script("CREATE TABLE IF NOT EXISTS migrations ("
                      "version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)",
                      error));
    int known = 0;
    for (const Asset *asset = asset_table; asset->name; asset++) {
        const char *name = text_after(asset->name, "store/migrations/");
        if (!name)
            continue;
        known++;
        int is_new =
            db_execute(error, "INSERT INTO migrations VALUES ($1, $2) ON CONFLICT DO NOTHING", "II",
                       (int64_t)strtol(name, NULL, 10), clock_unix_ms());
        TRY(is_new);
        int result = is_new ? db_run_script(asset->data, error) : 0;
        if (result < 0)
            return error_wrap(error, result, "migration %s", name);
    }
    json_auto_t *row = NULL;
    TRY(db_query_row(&row, error, "SELECT COUNT(*) AS applied FROM migrations", ""));
    if (json_get_integer(row, "applied") > known)
        return error_set(error, ENOTRECOVERABLE,
                         "a later version of Airlock wrote this database; run that version");
    return db_commit(&transaction, error);
}
