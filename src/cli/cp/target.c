#include "cli/cp/target.h"

#include "base/id.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const char *last_part(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

/* Returns the directory that holds the name's last part. */
static int open_parent(int root, const char *name, Error *error) {
    AUTO_CLOSE int folder = openat(root, ".", O_PATH | DIRECTORY_FLAGS);
    for (const char *part = name; folder >= 0;) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") >= length)
            return error_set(error, EPROTO, "refusing the name \"%s\", which leaves the target",
                             name);
        if (part[length] == '\0')
            return take_fd(&folder);
        AUTO_FREE char *step = xstrndup(part, length);
        AUTO_CLOSE int outer = folder;
        folder = openat(outer, step, O_PATH | DIRECTORY_FLAGS);
        part += length + 1;
    }
    return error_errno(error, "cannot reach %s without following a link", name);
}

static void name_draft(char draft[48]) {
    char random[17];
    random_hex(random, 8);
    snprintf(draft, 48, ".airlock-cp-%s", random);
}

static int set_time(int fd, int64_t unix_ms) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {unix_ms / 1000, unix_ms > 0 ? unix_ms % 1000 * 1000000 : 0}};
    return futimens(fd, times);
}

int target_make_directory(int root, const char *name, Error *error) {
    AUTO_CLOSE int folder = open_parent(root, name, error);
    TRY(folder);
    struct stat status;
    if (mkdirat(folder, last_part(name), 0700) == 0)
        return 0;
    if (errno != EEXIST || fstatat(folder, last_part(name), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(error, "cannot make the directory %s", name);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, EEXIST, "cannot make the directory %s: a %s is in the way", name,
                         S_ISLNK(status.st_mode) ? "link" : "file");
    return 0;
}

int target_finish_directory(int root, const char *name, int mode, int64_t modified_at,
                            Error *error) {
    AUTO_CLOSE int folder = open_parent(root, name, error);
    TRY(folder);
    mode_t mask = umask(0);
    umask(mask);
    AUTO_CLOSE int fd = openat(folder, last_part(name), O_RDONLY | DIRECTORY_FLAGS);
    if (fd < 0 || fchmod(fd, ((mode_t)mode & 0777 & ~mask) | 0700) < 0 ||
        set_time(fd, modified_at) < 0)
        return error_errno(error, "cannot set the mode and time of %s", name);
    return 0;
}

int target_make_link(int root, const char *name, const char *text, Error *error) {
    AUTO_TARGET_FILE(link);
    link.folder = open_parent(root, name, error);
    TRY(link.folder);
    name_draft(link.draft);
    if (symlinkat(text, link.folder, link.draft) < 0 ||
        renameat(link.folder, link.draft, link.folder, last_part(name)) < 0)
        return error_errno(error, "cannot make the link %s", name);
    link.draft[0] = '\0';
    return 0;
}

int target_file_open(int root, const char *name, int mode, TargetFile *file, Error *error) {
    file->name = name;
    file->folder = open_parent(root, name, error);
    TRY(file->folder);
    name_draft(file->draft);
    file->fd = openat(file->folder, file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      (mode_t)mode & 0777);
    return file->fd < 0 ? error_errno(error, "cannot write %s", name) : 0;
}

int target_file_commit(TargetFile *file, int64_t modified_at, Error *error) {
    if (set_time(file->fd, modified_at) < 0 || close(take_fd(&file->fd)) < 0 ||
        renameat(file->folder, file->draft, file->folder, last_part(file->name)) < 0)
        return error_errno(error, "cannot write %s", file->name);
    file->draft[0] = '\0';
    return 0;
}

void target_file_done(TargetFile *file) {
    if (file->draft[0])
        unlinkat(file->folder, file->draft, 0);
    close_at(&file->fd);
    close_at(&file->folder);
}
