#include "vmm/firecracker_output.h"

#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE (4 * KIB)
#define CHUNK (256 * PAGE)

typedef struct Comparison {
    int fd;
    int parent_fd;
    Delta *changes;
    char now[CHUNK];
    char before[CHUNK];
} Comparison;

bool firecracker_output_keeps_holes(const char *folder) {
    static const char zeros[PAGE];
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd >= 0 && ftruncate(fd, 4 * MIB) == 0 && pwrite(fd, zeros, PAGE, PAGE) == PAGE &&
           fdatasync(fd) == 0 && lseek(fd, 0, SEEK_DATA) == PAGE &&
           lseek(fd, PAGE, SEEK_HOLE) == 2 * PAGE;
}

static int open_output(const char *path, const char *what, uint64_t *ret_size, Error *error) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, EPROTO, "cannot open the %s that Firecracker saved: %s", what,
                         strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_set(error, EPROTO, "the %s that Firecracker saved is not a file", what);
    *ret_size = (uint64_t)status.st_size;
    return take_fd(&fd);
}

static int open_memory(const char *path, uint64_t size, Error *error) {
    uint64_t found;
    AUTO_CLOSE int fd = open_output(path, "memory", &found, error);
    TRY(fd);
    if (found != size)
        return error_set(error, EPROTO,
                         "Firecracker saved %" PRIu64 " bytes of memory instead of %" PRIu64, found,
                         size);
    return take_fd(&fd);
}

static int read_whole(int fd, void *bytes, size_t length, uint64_t offset, Error *error) {
    ssize_t got = pread(fd, bytes, length, (off_t)offset);
    if (got < 0)
        return error_errno(error, "cannot read a snapshot's file");
    return (size_t)got == length ? 0 : error_set(error, EPROTO, "a snapshot's file was cut short");
}

int firecracker_output_copy_state(const char *path, int state_fd, Error *error) {
    uint64_t size;
    AUTO_CLOSE int fd = open_output(path, "device state", &size, error);
    TRY(fd);
    if (size == 0 || size > FIRECRACKER_STATE_MAX)
        return error_set(error, EPROTO,
                         "Firecracker saved %" PRIu64 " bytes of device state; it must be 1 to %zu",
                         size, FIRECRACKER_STATE_MAX);
    AUTO_FREE char *state = xrealloc(NULL, size);
    TRY(read_whole(fd, state, size, 0, error));
    return fd_write_all(state_fd, state, size, error);
}

int firecracker_output_check_memory(const char *path, uint64_t size, Error *error) {
    AUTO_CLOSE int fd = open_memory(path, size, error);
    return fd < 0 ? fd : 0;
}

static int compare_chunk(Comparison *comparison, uint64_t offset, size_t length, Error *error) {
    const char *now = comparison->now;
    TRY(read_whole(comparison->fd, comparison->now, length, offset, error));
    TRY(read_whole(comparison->parent_fd, comparison->before, length, offset, error));
    for (size_t start = 0, end; start < length; start = end + PAGE) {
        end = start;
        while (end < length && memcmp(now + end, comparison->before + end, PAGE) != 0)
            end += PAGE;
        if (end > start)
            TRY(delta_add(comparison->changes, offset + start, now + start, end - start, error));
    }
    return 0;
}

static int compare_range(Comparison *comparison, uint64_t start, uint64_t end, Error *error) {
    for (uint64_t offset = start; offset < end; offset += CHUNK)
        TRY(compare_chunk(comparison, offset, MIN(CHUNK, end - offset), error));
    return 0;
}

int firecracker_output_add_changes(const char *path, bool is_diff, int parent_fd, uint64_t size,
                                   Delta *changes, Error *error) {
    AUTO_CLOSE int fd = open_memory(path, size, error);
    TRY(fd);
    AUTO_FREE Comparison *comparison = NEW(Comparison);
    comparison->fd = fd;
    comparison->parent_fd = parent_fd;
    comparison->changes = changes;
    if (!is_diff)
        return compare_range(comparison, 0, size, error);

    for (uint64_t done = 0; done < size;) {
        off_t data = lseek(fd, (off_t)done, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
        if (hole <= data || (uint64_t)hole > size || data % PAGE != 0 || hole % PAGE != 0)
            return error_set(error, EPROTO, "the memory that Firecracker saved is not whole pages");
        TRY(compare_range(comparison, (uint64_t)data, (uint64_t)hole, error));
        done = (uint64_t)hole;
    }
    return 0;
}
