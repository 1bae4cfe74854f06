#include "tests/standin/guests.h"

#include "base/file.h"
#include "base/id.h"
#include "base/setting.h"
#include "base/socket.h"
#include "base/text.h"
#include "image/template.h"
#include "tests/standin/guest_side.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_TIMEOUT_MS 120000

Condition guests_changed;
static LIST_HEAD(, Guest) guests;
static const char *mounts;

int guests_init(const char *folder, Error *error) {
    mounts = folder;
    TRY(folder_make(folder, 0700, error));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", folder, "tmpfs", 0, "mode=700") < 0)
        return error_errno(error, "cannot make a mount namespace, for which it must run as root");
    return 0;
}

Guest *guests_first(void) {
    return LIST_FIRST(&guests);
}

Guest *guest_find(const char *id) {
    Guest *guest;
    LIST_FOREACH (guest, &guests, link) {
        if (text_equal(guest->id, id))
            return guest;
    }
    return NULL;
}

/* Mounts the template's image from the cache, the first time. */
static int find_root(const Template *template, char **ret, Error *error) {
    *ret = xasprintf("%s/%s", mounts, template->name);
    AUTO_FREE char *proof = xasprintf("%s/etc", *ret);
    if (file_exists(proof))
        return 0;
    AUTO_FREE char *cache = setting_cache_dir();
    AUTO_FREE char *image = xasprintf("%s/images/%s/root.erofs", cache, template->name);
    if (!file_exists(image))
        return error_set(error, EIO, "the stand-in needs %s: run `airlock prepare`", image);
    TRY(folder_make(*ret, 0755, error));
    char *arguments[] = {"mount", "-t", "erofs", "-o", "ro", image, *ret, NULL};
    pid_t pid;
    int status;
    if (posix_spawnp(&pid, "mount", NULL, NULL, arguments, environ) != 0 ||
        waitpid(pid, &status, 0) < 0 || status != 0)
        return error_set(error, EIO, "cannot mount %s", image);
    return 0;
}

static pid_t spawn_guest(const char *root, int channel) {
    AUTO_FREE char *scratch = xasprintf("%s/scratch", mounts);
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (pid != 0)
        return pid;
    if (dup2(channel, GUEST_SIDE_CHANNEL) >= 0 && fcntl(GUEST_SIDE_CHANNEL, F_SETFD, 0) >= 0)
        execl("/proc/self/exe", "airlock-standin", GUEST_SIDE_FLAG, root, scratch, NULL);
    _exit(127);
}

static int map_ids(pid_t pid, int channel, Error *error) {
    char byte;
    if (fd_receive(channel, &byte, 1, deadline_in(START_TIMEOUT_MS), error) != 1)
        return error_set(error, EIO, "the stand-in's guest did not start");
    AUTO_FREE char *users = xasprintf("/proc/%d/uid_map", pid);
    AUTO_FREE char *groups = xasprintf("/proc/%d/gid_map", pid);
    TRY(file_write(users, "0 0 4294967295", error));
    TRY(file_write(groups, "0 0 4294967295", error));
    return fd_send(channel, &byte, 1, FOREVER, error);
}

static int run_script(Guest *guest, const Template *template, const char *name, Error *error) {
    const char *script = template_file(template, name);
    if (!script)
        return 0;
    json_auto_t *request =
        json_pack("{s:s, s:s, s:s, s:[s,s,s]}", "op", "process.start", "id", id_new("proc_").text,
                  "user", "root", "argv", "sh", "-c", script);
    AUTO_STREAM Stream *stream = NULL;
    TRY(mux_open(guest->mux, request, &stream, error));
    Received item;
    int result;
    while ((result = stream_receive(stream, deadline_in(START_TIMEOUT_MS), &item, error)) > 0) {
        if (!item.message)
            fd_write_all(STDERR_FILENO, item.bytes, item.length, NULL);
        else if (json_get_integer(json_object_get(item.message, "exit"), "code") != 0)
            return error_set(error, EIO, "the template's %s failed", name);
    }
    return result;
}

static void monitor(void *argument) {
    Guest *guest = argument;
    mux_wait(guest->mux, NULL);
    guest->has_failed = !guest->is_ending;
    condition_wake(&guests_changed);
}

static int start_guest(Guest *guest, const Template *template, const json_t *create, Error *error) {
    AUTO_FREE char *root = NULL;
    TRY(find_root(template, &root, error));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a channel");
    AUTO_CLOSE int channel = ends[0];
    guest->pid = spawn_guest(root, ends[1]);
    close_at(&ends[1]);
    if (guest->pid < 0 || fcntl(channel, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(error, "cannot start a guest");
    TRY(map_ids(guest->pid, channel, error));
    guest->mux = mux_new(take_fd(&channel), &(MuxOptions){.dialed = true});
    json_auto_t *identity =
        json_pack("{s:s, s:s, s:s, s:O?}", "op", "identity", "hostname", "standin", "user",
                  template->user, "environment", json_object_get(create, "environment"));
    TRY(mux_call(guest->mux, identity, deadline_in(START_TIMEOUT_MS), NULL, error));
    TRY(run_script(guest, template, "start.sh", error));
    return run_script(guest, template, "resume.sh", error);
}

static void guest_free(Guest *guest) {
    guest->is_ending = true;
    Error cause;
    error_describe(&cause, EHOSTDOWN, NULL, "the sandbox was deleted");
    error_set_reason(&cause, "sandbox_not_running");
    if (guest->mux)
        mux_fail(guest->mux, &cause);
    if (guest->pid > 0) {
        kill(guest->pid, SIGKILL);
        waitpid(guest->pid, NULL, 0);
    }
    task_stop(guest->monitor);
    if (guest->mux)
        mux_free(guest->mux);
    free(guest);
}

int guest_create(const json_t *request, Error *error) {
    const char *id = json_get_string(request, "sandbox");
    const char *name = json_get_string(request, "template");
    const Template *template = name ? template_find(name) : NULL;
    if (!id || !template)
        return error_set(error, EINVAL, "a create needs a sandbox and a known template");
    if (guest_find(id))
        return 0;
    Guest *guest = NEW(Guest);
    TEXT_COPY(guest->id, id);
    int result = start_guest(guest, template, request, error);
    if (result < 0) {
        guest_free(guest);
        return result;
    }
    guest->monitor = task_start(monitor, guest);
    LIST_INSERT_HEAD(&guests, guest, link);
    return 0;
}

void guest_destroy(Guest *guest) {
    LIST_REMOVE(guest, link);
    guest_free(guest);
}
