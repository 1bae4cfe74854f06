#include "base/subprocess.h"

#include "base/setting.h"
#include "base/socket.h"
#include "base/task.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX (64 * KIB)
#define TERMINATE_GRACE_MS 5000

ExitDescription exit_describe(int status) {
    ExitDescription description;
    snprintf(description.text, sizeof description.text, "%s %d",
             WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return description;
}

int child_wait(int pidfd, Deadline deadline) {
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED | WNOHANG) < 0)
            return error_negative(-errno);
        if (info.si_pid != 0)
            return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
        TRY(task_wait_fd(pidfd, EV_READ, deadline));
    }
}

char *program_find(const char *name) {
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? realpath(name, NULL) : NULL;
    AUTO_FREE char *folders =
        xasprintf("%s:/usr/sbin:/sbin", setting_text("PATH", "/usr/bin:/bin"));
    for (char *rest = folders, *folder; (folder = strtok_r(rest, ":", &rest));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

void self_execute(const char *const *argv) {
    /* By descriptor, the process would be listed under the name "exe". */
    char path[4096] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
        execv(path, (char **)argv);
    execv("/proc/self/exe", (char **)argv);
}

static int start(const Subprocess *subprocess, int output, pid_t *ret, Error *error) {
    AUTO_FREE char *program = program_find(subprocess->argv[0]);
    if (!program)
        return error_set(error, ENOENT, "%s is not installed", subprocess->argv[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, 1);
    posix_spawn_file_actions_adddup2(&actions, output, 2);
    if (subprocess->folder)
        posix_spawn_file_actions_addchdir_np(&actions, subprocess->folder);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    errno = posix_spawn(ret, program, &actions, &attributes, (char **)subprocess->argv,
                        subprocess->environment ? (char **)subprocess->environment : environ);
    int result = errno ? error_errno(error, "cannot run %s", program) : 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static char *capture(int fd, Deadline deadline) {
    char *text = xrealloc(NULL, OUTPUT_MAX + 1);
    size_t used = 0;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (ssize_t got; used < OUTPUT_MAX &&
                      (got = fd_receive(fd, text + used, OUTPUT_MAX - used, deadline, NULL)) > 0;)
        used += (size_t)got;
    text[used] = '\0';
    return text;
}

static void end_group(pid_t pid, int pidfd) {
    TASK_SHIELD;
    kill(-pid, SIGTERM); /* so that it can clean up */
    task_wait_fd(pidfd, EV_READ, deadline_in(TERMINATE_GRACE_MS));
    kill(-pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

int subprocess_run(const Subprocess *subprocess, char **ret_output, Error *error) {
    const char *name = subprocess->argv[0];
    int ends[2] = {-1, -1};
    if (ret_output && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot run %s", name);
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = 0;
    TRY(start(subprocess, ret_output ? theirs : STDERR_FILENO, &pid, error));
    close_at(&theirs);
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    Deadline deadline = subprocess->timeout_ms ? deadline_in(subprocess->timeout_ms) : FOREVER;
    AUTO_FREE char *output = ret_output ? capture(ours, deadline) : NULL;
    close_at(&ours);
    int status = child_wait(pidfd, deadline);
    if (status < 0) {
        end_group(pid, pidfd);
        return error_set(error, -status, "%s did not finish: %s", name, strerror(-status));
    }
    if (status != 0) {
        const char *all = output ? text_trim(output) : "";
        const char *last = strrchr(all, '\n');
        return error_set(error, EIO, "%s %s%s%s", name, exit_describe(status).text,
                         all[0] ? ": " : "", last ? last + 1 : all);
    }
    if (ret_output)
        *ret_output = TAKE(output);
    return 0;
}
