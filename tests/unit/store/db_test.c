#include "tests/unit/support/test.h"

#include "base/file.h"
#include "store/db.h"

#include <sys/stat.h>

static Error error;

static int add_tenant(const char *name) {
    return db_execute(&error, "INSERT INTO tenants VALUES ($1, $1, 0)", "s", name);
}

static int64_t count_tenants(void) {
    json_auto_t *row = NULL;
    assert_ok(db_query_row(&row, &error, "SELECT COUNT(*) AS n FROM tenants", ""));
    return json_get_integer(row, "n");
}

TASK_TEST(parameters_are_bound_by_number_and_stay_text) {
    assert_ok(db_open(test_path("types.db"), &error));
    json_auto_t *value = json_pack("{si}", "a", 1);
    json_auto_t *row = NULL;
    assert_ok(db_query_row(&row, &error, "SELECT $5 AS j, $4 AS n, $3 AS big, $2 AS i, $1 AS s",
                           "siINj", "'; --", -3, INT64_MAX, (int64_t)0, value));
    assert_string_equal(json_get_string(row, "s"), "'; --");
    assert_int_equal(json_get_integer(row, "i"), -3);
    assert_int_equal(json_get_integer(row, "big"), INT64_MAX);
    assert_true(json_is_null(json_object_get(row, "n")));
    json_auto_t *back = db_row_json(row, "j");
    assert_true(json_equal(back, value));
    assert_int_equal(add_tenant("a"), 1);
    assert_int_equal(add_tenant("a"), -EEXIST);
    assert_int_equal(db_execute(&error, "INSERT INTO api_keys VALUES ('k', 'x', 'h', 'r', 0)", ""),
                     -ENOENT);
    db_close();
}

static void count_later(void *seen) {
    *(int64_t *)seen = count_tenants();
}

TASK_TEST(transactions_nest_and_hide_their_work) {
    assert_ok(db_open(test_path("nested.db"), &error));
    int64_t seen = -1;
    AUTO_TRANSACTION outer = {0};
    assert_ok(db_begin(&outer, &error));
    assert_ok(add_tenant("kept"));
    Task *other = task_start(count_later, &seen);
    {
        AUTO_TRANSACTION inner = {0};
        assert_ok(db_begin(&inner, &error));
        assert_ok(add_tenant("undone"));
        task_sleep(5);
    }
    assert_int_equal(seen, -1);
    assert_ok(db_commit(&outer, &error));
    task_join(other);
    assert_int_equal(seen, 1);
    assert_ok(db_sync(&error));
    db_close();
}

TASK_TEST(the_log_stays_bounded_under_constant_writes) {
    assert_ok(db_open(test_path("busy.db"), &error));
    assert_ok(add_tenant("a"));
    for (int i = 0; i < 6000; i++) {
        assert_ok(db_execute(&error, "UPDATE tenants SET created_at = $1", "i", i + 1));
        if (i % 500 == 0)
            assert_ok(db_sync(&error));
        task_yield();
    }
    struct stat status;
    assert_int_equal(stat(test_path("busy.db-wal"), &status), 0);
    assert_in_range(status.st_size, 1, 8 * MIB);
    db_close();
}

TASK_TEST(a_later_or_damaged_database_is_refused_and_left_alone) {
    const char *path = test_path("later.db");
    for (int64_t opened = 0; opened < 2; opened++) {
        assert_ok(db_open(path, &error));
        assert_int_equal(count_tenants(), opened);
        assert_ok(opened ? db_execute(&error, "INSERT INTO migrations VALUES (9999, 0)", "")
                         : add_tenant("a"));
        db_close();
    }
    assert_int_equal(db_open(path, &error), -ENOTRECOVERABLE);
    assert_contains(error.message, "later version");

    assert_ok(file_write(test_path("text.db"), "this is no database at all", &error));
    assert_true(db_open(test_path("text.db"), &error) < 0);
    assert_contains(error.message, "text.db: database: file is not a database");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_are_bound_by_number_and_stay_text),
        cmocka_unit_test(transactions_nest_and_hide_their_work),
        cmocka_unit_test(the_log_stays_bounded_under_constant_writes),
        cmocka_unit_test(a_later_or_damaged_database_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
