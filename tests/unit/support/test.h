/* What every C test needs. */
#pragma once

#include "base/error.h"
#include "base/task.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* A test whose body runs in a task, and so may wait. List it with cmocka_unit_test(name). */
#define TASK_TEST(name)                                                                            \
    static void name##_body(void *unused);                                                         \
    static void name(UNUSED void **state) {                                                        \
        test_run_task(name##_body);                                                                \
    }                                                                                              \
    static void name##_body(UNUSED void *unused)
void test_run_task(TaskFunction *body);

/* Fails, showing the message, if `call` does. Needs an Error called `error` in scope. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0) {                                                                          \
            fail_msg("%s: %s", #call, error.message);                                              \
            __builtin_unreachable();                                                               \
        }                                                                                          \
    } while (0)
void assert_contains(const char *text, const char *part);

/* A path in a folder that is removed when the program ends, as is the string. */
const char *test_path(const char *name);
/* A seeded generator, for property tests. */
uint64_t test_random(uint64_t *state);
