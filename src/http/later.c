#include "http/later.h"

#include "base/task.h"

static TAILQ_HEAD(, Later) queues[LATER_STAGE_COUNT];
static struct event *runner;
static bool runner_is_active;

static Later *next_call(void) {
    for (int stage = 0; stage < LATER_STAGE_COUNT; stage++)
        if (!TAILQ_EMPTY(&queues[stage]))
            return TAILQ_FIRST(&queues[stage]);
    return NULL;
}

static void run_calls(UNUSED int fd, UNUSED short events, UNUSED void *argument) {
    for (Later *later; (later = next_call());) {
        later_cancel(later);
        if (later->function)
            later->function(later->context);
    }
    runner_is_active = false;
}

void later_schedule(Later *later) {
    if (later->queued || !later->function)
        return;
    if (!runner) {
        runner = event_new(loop_base(), -1, 0, run_calls, NULL);
        for (int stage = 0; stage < LATER_STAGE_COUNT; stage++)
            TAILQ_INIT(&queues[stage]);
    }
    later->queued = true;
    TAILQ_INSERT_TAIL(&queues[later->stage], later, in_queue);
    if (!runner_is_active)
        event_active(runner, EV_TIMEOUT, 0);
    runner_is_active = true;
}

void later_cancel(Later *later) {
    if (later->queued)
        TAILQ_REMOVE(&queues[later->stage], later, in_queue);
    later->queued = false;
}
