#include "cli/supervisor.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/subprocess.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_TIMEOUT_MS 30000
#define BACKOFF_MAX_MS 5000
#define STEADY_MS 10000

typedef struct Role {
    const char *name;
    pid_t pid; /* 0 while it is not running */
    int64_t started_at, backoff_ms;
    Deadline restart_at;
} Role;

typedef struct Supervisor {
    Role roles[2]; /* in the order in which they stop: control records what the node's end does */
    sigset_t signals;
    bool stopping;
    int exit_code;
} Supervisor;

static void start_role(Role *role) {
    role->started_at = clock_monotonic_ms();
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        /* Ctrl-C then reaches the supervisor alone, which stops the roles in order. */
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() == parent)
            self_execute((const char *[]){"airlock", "serve", "--role", role->name, NULL});
        _exit(EXIT_CANNOT_START);
    }
    role->pid = pid > 0 ? pid : 0;
    role->restart_at = deadline_in(BACKOFF_MAX_MS);
}

static void note_exit(Supervisor *supervisor, Role *role, int status) {
    role->pid = 0;
    bool cannot_start = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CANNOT_START;
    if (supervisor->stopping || cannot_start) {
        supervisor->stopping = true;
        supervisor->exit_code |= status != 0;
        return;
    }
    bool was_steady = clock_monotonic_ms() - role->started_at > STEADY_MS;
    role->backoff_ms = was_steady ? 0 : 2 * role->backoff_ms + 50;
    role->backoff_ms = role->backoff_ms < BACKOFF_MAX_MS ? role->backoff_ms : BACKOFF_MAX_MS;
    role->restart_at = deadline_in(role->backoff_ms);
    log_warning("%s %s; starting it again", role->name, exit_describe(status).text);
}

/* Waits for a signal, and reaps whatever has exited, orphans included. */
static void wait_for_change(Supervisor *supervisor, Deadline deadline) {
    int64_t left = deadline - clock_monotonic_ms();
    left = left < 0 ? 0 : left;
    struct timespec timeout = {left / 1000, left % 1000 * 1000000};
    int signal = sigtimedwait(&supervisor->signals, NULL, deadline == FOREVER ? NULL : &timeout);
    supervisor->stopping |= signal > 0 && signal != SIGCHLD;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < COUNT(supervisor->roles); i++)
            if (supervisor->roles[i].pid == pid)
                note_exit(supervisor, &supervisor->roles[i], status);
}

static void stop_role(Supervisor *supervisor, Role *role) {
    for (int signal = SIGTERM; role->pid > 0; signal = SIGKILL) {
        kill(role->pid, signal);
        for (Deadline deadline = deadline_in(STOP_TIMEOUT_MS);
             role->pid > 0 && clock_monotonic_ms() < deadline;)
            wait_for_change(supervisor, deadline);
    }
}

int supervise(Error *error) {
    Supervisor supervisor = {.roles = {{.name = "node"}, {.name = "control"}}};
    const int signals[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigemptyset(&supervisor.signals);
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct sigaction inherited;
        sigaction(signals[i], NULL, &inherited);
        if (signals[i] != SIGHUP || inherited.sa_handler != SIG_IGN) /* nohup */
            sigaddset(&supervisor.signals, signals[i]);
    }
    if (sigprocmask(SIG_BLOCK, &supervisor.signals, NULL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(error, "cannot supervise");

    while (!supervisor.stopping) {
        Deadline next = FOREVER;
        for (size_t i = 0; i < COUNT(supervisor.roles); i++) {
            Role *role = &supervisor.roles[i];
            if (role->pid == 0 && role->restart_at <= clock_monotonic_ms())
                start_role(role);
            next = role->pid == 0 && role->restart_at < next ? role->restart_at : next;
        }
        wait_for_change(&supervisor, next);
    }
    for (size_t i = 0; i < COUNT(supervisor.roles); i++)
        stop_role(&supervisor, &supervisor.roles[i]);
    return supervisor.exit_code;
}
