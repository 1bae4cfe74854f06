#include "jail/root.h"

#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any folder will do: nothing reads the host's by name once it is covered. */
#define STAGE "/dev"

/* A user namespace may not drop the flags that a mount came with. */
static unsigned long inherited_flags(int source) {
    static const unsigned long pairs[][2] = {
        {ST_RDONLY, MS_RDONLY}, {ST_NODEV, MS_NODEV}, {ST_NOEXEC, MS_NOEXEC}};
    struct statvfs status = {0};
    fstatvfs(source, &status);
    unsigned long flags = 0;
    for (size_t i = 0; i < COUNT(pairs); i++)
        flags |= status.f_flag & pairs[i][0] ? pairs[i][1] : 0;
    return flags;
}

static int attach(int source, const json_t *entry, uid_t uid, Error *error) {
    AUTO_FREE char *from = xasprintf("/proc/self/fd/%d", source);
    AUTO_FREE char *target = xasprintf(STAGE "%s", json_get_string(entry, "target"));
    AUTO_FREE char *parent = xstrdup(target);
    TRY(folder_make(dirname(parent), 0755, error));
    struct stat status;
    if (fstat(source, &status) < 0)
        return error_errno(error, "cannot examine %s", json_get_string(entry, "source"));
    bool is_device = S_ISCHR(status.st_mode);
    /* A node of its own needs no rights on the host's. A user namespace cannot make one. */
    if (is_device && mknod(target, S_IFCHR | 0600, status.st_rdev) == 0 &&
        chown(target, uid, uid) == 0)
        return 0;
    unsigned long flags = MS_BIND | MS_REMOUNT | MS_NOSUID | inherited_flags(source) |
                          (is_device ? 0 : MS_NODEV) |
                          (json_get_bool(entry, "writable") ? MS_NOEXEC : MS_RDONLY);
    int made = S_ISDIR(status.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG | 0444, 0);
    if ((made < 0 && errno != EEXIST) || mount(from, target, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount(NULL, target, NULL, flags, NULL) < 0)
        return error_errno(error, "cannot mount %s", json_get_string(entry, "source"));
    /* Mounts below a folder too. Before Linux 5.12, their owners' modes have to do. */
    if (S_ISDIR(status.st_mode) && flags & MS_RDONLY)
        mount_setattr(AT_FDCWD, target, AT_RECURSIVE,
                      &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY},
                      sizeof(struct mount_attr));
    return 0;
}

int root_enter(const json_t *mounts, uid_t uid, Error *error) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, "cannot make mounts private");
    size_t count = json_array_size(mounts);
    AUTO_FREE int *sources = xcalloc(count, sizeof *sources);
    for (size_t i = 0; i < count; i++) {
        const char *path = json_get_string(json_array_get(mounts, i), "source");
        sources[i] = open(path, O_PATH | O_CLOEXEC);
        if (sources[i] < 0)
            return error_errno(error, "cannot open %s", path);
    }
    umask(022);
    if (mount("jail", STAGE, "tmpfs", MS_NOSUID, "mode=755,size=64k") < 0)
        return error_errno(error, "cannot make an empty root");
    for (size_t i = 0; i < count; i++) {
        TRY(attach(sources[i], json_array_get(mounts, i), uid, error));
        close(sources[i]);
    }
    if (chdir(STAGE) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0 ||
        mount(NULL, "/", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL) < 0)
        return error_errno(error, "cannot enter the empty root");
    return 0;
}
