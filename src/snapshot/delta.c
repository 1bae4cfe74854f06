#include "snapshot/delta.h"

#include "base/file.h"
#include "snapshot/sparse.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "AIRDELTA"
#define FORMAT 1
#define BLOCK 4096
#define BATCH (256 * BLOCK)

typedef struct Header {
    char magic[8];
    uint32_t version, zero;
    uint64_t whole_size;
} Header;

typedef struct Extent {
    uint64_t offset, length;
} Extent;

struct Delta {
    int fd;
    uint64_t whole_size;
};

int delta_create(const char *path, uint64_t whole_size, Delta **ret, Error *error) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);
    Header header = {MAGIC, htole32(FORMAT), 0, htole64(whole_size)};
    TRY(fd_write_all(fd, &header, sizeof header, error));
    *ret = NEW(Delta);
    **ret = (Delta){take_fd(&fd), whole_size};
    return 0;
}

static bool lies_within(uint64_t offset, uint64_t length, uint64_t size) {
    return offset <= size && length <= size - offset;
}

int delta_add(Delta *delta, uint64_t offset, const void *bytes, size_t length, Error *error) {
    if (!lies_within(offset, length, delta->whole_size))
        return error_set(error, EINVAL, "a change lies outside the file");
    if (length == 0)
        return 0;
    TRY(fd_write_all(delta->fd, &(Extent){htole64(offset), htole64(length)}, sizeof(Extent),
                     error));
    return fd_write_all(delta->fd, bytes, length, error);
}

static int add_batch(Delta *delta, off_t offset, const uint8_t *before, const uint8_t *after,
                     size_t length, Error *error) {
    size_t run_start = 0;
    for (size_t at = 0, step; at < length; at += step) {
        step = length - at < BLOCK ? length - at : BLOCK;
        if (memcmp(before + at, after + at, step) != 0)
            continue;
        TRY(delta_add(delta, (uint64_t)offset + run_start, after + run_start, at - run_start,
                      error));
        run_start = at + step;
    }
    return delta_add(delta, (uint64_t)offset + run_start, after + run_start, length - run_start,
                     error);
}

/* The next offset at which either file has data: a new hole is a change too. */
static off_t next_data(int parent, int changed, off_t from, off_t size) {
    const off_t found[] = {lseek(parent, from, SEEK_DATA), lseek(changed, from, SEEK_DATA)};
    for (size_t i = 0; i < COUNT(found); i++)
        size = found[i] >= 0 && found[i] < size ? found[i] : size;
    return size;
}

int delta_add_differences(Delta *delta, const char *parent_path, const char *changed_path,
                          Error *error) {
    AUTO_CLOSE int parent = open(parent_path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int changed = open(changed_path, O_RDONLY | O_CLOEXEC);
    if (parent < 0 || changed < 0)
        return error_errno(error, "cannot open %s", parent < 0 ? parent_path : changed_path);
    AUTO_FREE uint8_t *before = xrealloc(NULL, BATCH);
    AUTO_FREE uint8_t *after = xrealloc(NULL, BATCH);
    off_t size = (off_t)delta->whole_size;
    for (off_t at = 0, length; (at = next_data(parent, changed, at, size)) < size; at += length) {
        length = size - at < BATCH ? size - at : BATCH;
        if (pread(parent, before, (size_t)length, at) != length ||
            pread(changed, after, (size_t)length, at) != length)
            return error_set(error, EIO, "cannot compare %s with %s", changed_path, parent_path);
        TRY(add_batch(delta, at, before, after, (size_t)length, error));
    }
    return 0;
}

int delta_finish(Delta *delta, Error *error) {
    TRY(fd_write_all(delta->fd, &(Extent){0}, sizeof(Extent), error));
    return fsync(delta->fd) < 0 ? error_errno(error, "cannot sync") : 0;
}

void delta_free(Delta *delta) {
    if (delta)
        close(delta->fd);
    free(delta);
}

static int apply(int delta, int merged, Error *error) {
    Header header;
    if (read(delta, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return error_set(error, EBADMSG, "it is not a delta");
    if (le32toh(header.version) != FORMAT)
        return error_set(error, ENOTRECOVERABLE,
                         "a later version of Airlock wrote it, in format %u",
                         le32toh(header.version));
    uint64_t size = le64toh(header.whole_size);
    if ((uint64_t)lseek(merged, 0, SEEK_END) != size)
        return error_set(error, EBADMSG, "it belongs to another parent");
    AUTO_FREE uint8_t *buffer = xrealloc(NULL, BATCH);
    for (Extent extent; read(delta, &extent, sizeof extent) == sizeof extent;) {
        uint64_t offset = le64toh(extent.offset), left = le64toh(extent.length);
        if (left == 0)
            return 0;
        if (!lies_within(offset, left, size) || lseek(merged, (off_t)offset, SEEK_SET) < 0)
            break;
        for (ssize_t got; left > 0 && (got = read(delta, buffer, left < BATCH ? left : BATCH)) > 0;
             left -= (uint64_t)got)
            TRY(fd_write_all(merged, buffer, (size_t)got, error));
    }
    return error_set(error, EBADMSG, "it is damaged or cut short");
}

int delta_merge(const char *parent_path, const char *delta_path, const char *merged_path,
                Error *error) {
    TRY(sparse_clone(parent_path, merged_path, error));
    AUTO_CLOSE int delta = open(delta_path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int merged = open(merged_path, O_WRONLY | O_CLOEXEC);
    int result = delta < 0 || merged < 0 ? error_errno(error, "cannot open it")
                                         : apply(delta, merged, error);
    if (result == 0)
        return 0;
    unlink(merged_path);
    return error_wrap(error, result, "%s", delta_path);
}
