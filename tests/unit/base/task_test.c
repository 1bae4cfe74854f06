#include "tests/unit/support/test.h"

#include "base/offload.h"
#include "base/subprocess.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static Error error;

static void wait_three_ways(void *argument) {
    int *results = argument;
    results[0] = task_sleep(600000);
    results[1] = task_yield();
    TASK_SHIELD;
    results[2] = condition_wait(&(Condition){0}, deadline_in(1));
}

TASK_TEST(cancelling_is_sticky_but_stops_at_a_shield) {
    int results[3] = {0};
    Task *task = task_start(wait_three_ways, results);
    task_yield();
    task_stop(task);
    assert_memory_equal(results, ((int[]){-ECANCELED, -ECANCELED, -ETIMEDOUT}), sizeof results);
}

static Lock lock;
static int inside, finished;

static int twice(void *number) {
    usleep(100);
    return 2 * *(int *)number;
}

static void contend(void *number) {
    assert_int_equal(offload(twice, number), 2 * *(int *)number);
    HOLD_LOCK(&lock);
    assert_int_equal(++inside, 1);
    task_yield();
    inside--;
    finished++;
}

TASK_TEST(many_tasks_share_the_workers_and_a_lock) {
    int numbers[200];
    Task *tasks[COUNT(numbers)];
    for (size_t i = 0; i < COUNT(numbers); i++) {
        numbers[i] = (int)i;
        tasks[i] = task_start(contend, &numbers[i]);
    }
    for (size_t i = 0; i < COUNT(numbers); i++)
        task_join(tasks[i]);
    assert_int_equal(finished, COUNT(numbers));
}

static void block_signal(UNUSED void *unused) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

TASK_TEST(the_signal_mask_belongs_to_the_thread) {
    task_join(task_start(block_signal, NULL));
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    assert_true(sigismember(&mask, SIGUSR1));
}

static int run_shell(const char *script, int64_t timeout_ms, char **output) {
    Subprocess shell = {.argv = (const char *[]){"sh", "-c", script, NULL},
                        .timeout_ms = timeout_ms};
    return subprocess_run(&shell, output, &error);
}

TASK_TEST(subprocesses_say_how_they_failed) {
    AUTO_FREE char *output = NULL;
    assert_int_equal(run_shell("echo one; echo two >&2; exit 3", 0, &output), -EIO);
    assert_string_equal(error.message, "sh exited with status 3: two");
    assert_int_equal(run_shell("sleep 600", 20, &output), -ETIMEDOUT);
    assert_ok(run_shell("echo fine", 0, &output));
    assert_string_equal(output, "fine\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cancelling_is_sticky_but_stops_at_a_shield),
        cmocka_unit_test(many_tasks_share_the_workers_and_a_lock),
        cmocka_unit_test(the_signal_mask_belongs_to_the_thread),
        cmocka_unit_test(subprocesses_say_how_they_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
