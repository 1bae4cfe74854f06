#include "base/offload.h"

#include "base/task.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define WORKERS_MAX 32

/* Workers never exit, so a process that one of them started keeps its parent. */
typedef struct Worker {
    sem_t has_work;
    int done_fd;
    int (*function)(void *);
    void *argument;
    int result;
    struct Worker *next_idle;
} Worker;

static Worker *idle;
static int worker_count;
static Condition became_idle;

static void *work(void *argument) {
    Worker *worker = argument;
    for (;;) {
        if (sem_wait(&worker->has_work) < 0)
            continue;
        worker->result = worker->function(worker->argument);
        eventfd_write(worker->done_fd, 1);
    }
    return NULL;
}

static void add_worker(void) {
    AUTO_CLOSE int done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (done_fd < 0)
        return;
    AUTO_FREE Worker *worker = NEW(Worker);
    worker->done_fd = done_fd;
    sem_init(&worker->has_work, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failed = pthread_create(&thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed)
        return;
    pthread_detach(thread);
    take_fd(&done_fd);
    worker_count++;
    idle = TAKE(worker);
}

int offload(int (*function)(void *argument), void *argument) {
    TASK_SHIELD;
    if (!idle && worker_count < WORKERS_MAX)
        add_worker();
    if (worker_count == 0)
        return function(argument); /* out of threads or descriptors: slow beats stuck */
    while (!idle)
        condition_wait(&became_idle, FOREVER);
    Worker *worker = idle;
    idle = worker->next_idle;

    worker->function = function;
    worker->argument = argument;
    sem_post(&worker->has_work);
    for (eventfd_t count; eventfd_read(worker->done_fd, &count) < 0;)
        task_wait_fd(worker->done_fd, EV_READ, FOREVER);

    worker->next_idle = idle;
    idle = worker;
    condition_wake(&became_idle);
    return worker->result;
}
