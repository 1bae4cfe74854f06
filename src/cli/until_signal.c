#include "cli/until_signal.h"

#include "base/task.h"

#include <signal.h>

typedef struct Run {
    int (*function)(void *argument, Error *error);
    void *argument;
    Error *error;
    int result;
} Run;

static void on_signal(UNUSED int signal, UNUSED short events, void *task) {
    task_cancel(task);
}

static void run_in_task(void *argument) {
    static const int signals[] = {SIGTERM, SIGINT};
    Run *run = argument;
    struct event *events[COUNT(signals)];
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT(signals); i++) {
        events[i] = evsignal_new(loop_base(), signals[i], on_signal, task_current());
        event_add(events[i], NULL);
        sigaddset(&mask, signals[i]);
    }
    /* The supervisor passes them on blocked, so that an early one is not lost. */
    sigprocmask(SIG_UNBLOCK, &mask, NULL);
    run->result = run->function(run->argument, run->error);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    for (size_t i = 0; i < COUNT(signals); i++)
        event_free(events[i]);
}

int run_until_signal(int (*function)(void *argument, Error *error), void *argument, Error *error) {
    Run run = {function, argument, error, 0};
    loop_run(run_in_task, &run);
    return run.result;
}
