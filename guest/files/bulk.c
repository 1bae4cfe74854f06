#include "guest/files/bulk.h"

#include <fcntl.h>
#include <sched.h>

bool bulk_set_direct(int fd, bool direct) {
    return fcntl(fd, F_SETFL, O_NONBLOCK | (direct ? O_DIRECT : 0)) == 0;
}

Task *bulk_start(TaskFunction *function, void *argument) {
    Task *task = task_start(function, argument);
    task_yield();
    sched_yield();
    return task;
}
