#include "node/egress/helper.h"

#include "base/log.h"
#include "base/socket.h"
#include "base/task.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LINES_MAX 200 /* in its whole life: it may have been taken over */

struct Helper {
    Jail *jail;
    int output;
    Task *logger;
    Lock ending;
    char label[80];
    char how[64];
};

static void log_output(void *argument) {
    Helper *helper = argument;
    char text[2048];
    for (size_t lines = 0; lines < LINES_MAX && task_yield() == 0;) {
        ssize_t got = fd_receive(helper->output, text, sizeof text - 1, FOREVER, NULL);
        if (got <= 0)
            break;
        text[got] = '\0';
        char *rest = text;
        for (const char *line; lines++ < LINES_MAX && (line = strtok_r(rest, "\n", &rest));)
            log_warning("%s: %s", helper->label, line);
    }
    close_at(&helper->output);
}

int helper_start(const JailSpec *spec, const char *label, Helper **ret, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot start %s", label);
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int input = ends[1];
    fcntl(output, F_SETFL, O_NONBLOCK);
    JailSpec with_output = *spec;
    with_output.output_fd = input;
    Jail *jail;
    int result = jail_start(&with_output, &jail, error);
    if (result < 0)
        return error_wrap(error, result, "cannot start %s", label);

    Helper *helper = *ret = NEW(Helper);
    helper->jail = jail;
    helper->output = take_fd(&output);
    TEXT_COPY(helper->label, label);
    helper->logger = task_start(log_output, helper);
    return 0;
}

pid_t helper_pid(const Helper *helper) {
    return jail_pid(helper->jail);
}

const char *helper_end(Helper *helper) {
    TASK_SHIELD;
    HOLD_LOCK(&helper->ending);
    const char *how = "has not ended";
    if (!helper->how[0]) {
        jail_kill(helper->jail);
        jail_wait(helper->jail, FOREVER, &how);
        TEXT_COPY(helper->how, how);
    }
    return helper->how;
}

void helper_free(Helper *helper) {
    if (!helper)
        return;
    helper_end(helper);
    task_join(helper->logger);
    jail_free(helper->jail);
    free(helper);
}

int socket_pair(int type, int *ret_ours, int *ret_theirs, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket pair");
    *ret_ours = ends[0];
    *ret_theirs = ends[1];
    return 0;
}
