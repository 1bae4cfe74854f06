#include "base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read(const char *path, size_t length_max, char **ret, size_t *ret_length, Error *error) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    size_t capacity = 4096;
    size_t length = 0;
    AUTO_FREE char *contents = xrealloc(NULL, capacity + 1);
    for (ssize_t got; (got = read(fd, contents + length, capacity - length)) != 0;) {
        if (got < 0 && errno != EINTR)
            return error_errno(error, "cannot read %s", path);
        length += got > 0 ? (size_t)got : 0;
        if (length > length_max)
            return error_set(error, EMSGSIZE, "%s is larger than %zu bytes", path, length_max);
        if (length == capacity) {
            capacity *= 2;
            contents = xrealloc(contents, capacity + 1);
        }
    }
    contents[length] = '\0';
    *ret = TAKE(contents);
    if (ret_length)
        *ret_length = length;
    return 0;
}

int fd_write_all(int fd, const void *bytes, size_t length, Error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, length - done);
        if (wrote < 0 && errno != EINTR)
            return error_errno(error, "cannot write");
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

int file_write(const char *path, const char *text, Error *error) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    int result = fd_write_all(fd, text, strlen(text), error);
    return result < 0 ? error_wrap(error, result, "%s", path) : 0;
}

int file_replace(const char *path, const void *bytes, size_t length, mode_t mode, Error *error) {
    AUTO_FREE char *draft = xasprintf("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);
    if (fd_write_all(fd, bytes, length, NULL) < 0 || fchmod(fd, mode) < 0 || fsync(fd) < 0 ||
        rename(draft, path) < 0) {
        int result = error_errno(error, "cannot write %s", path);
        unlink(draft);
        return result;
    }
    AUTO_CLOSE int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || fsync(folder) < 0 ? error_errno(error, "cannot sync %s", path) : 0;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

int folder_make(const char *path, mode_t mode, Error *error) {
    int made = mkdir(path, mode);
    if (made < 0 && errno == ENOENT && path[0] != '\0') {
        AUTO_FREE char *parent = xstrdup(path);
        TRY(folder_make(dirname(parent), mode, error));
        made = mkdir(path, mode);
    }
    struct stat status;
    if (made == 0 || (errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return 0;
    return error_errno(error, "cannot make the folder %s", path);
}

DEFINE_CLEANUP(FTS, fts_close)

/* Unlike nftw, fts compares the devices of folders only: on an overlay, files have other ones. */
int tree_remove(const char *path, Error *error) {
    CLEANUP(fts_close_at)
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk)
        return error_errno(error, "cannot remove %s", path);
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && remove(entry->fts_path) < 0 && errno != ENOENT)
            return error_errno(error, "cannot remove %s", entry->fts_path);
    return 0;
}
