/* Sends a file: a message with its extent, then the bytes. */
#include "base/offload.h"
#include "guest/files/bulk.h"
#include "guest/files/request.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define CHUNK_SIZE (512 * KIB)
#define DIRECT_LENGTH_MIN (8 * MIB)

typedef struct Download {
    FileRequest *request;
    int fd;
    struct stat status;
    int64_t size, offset;
    int64_t wanted; /* bytes not yet read, or INT64_MAX for all */
    uint8_t *chunk;
    size_t filled;
    bool direct, ended;
} Download;

static int close_file(void *argument) {
    close_at(&((Download *)argument)->fd);
    return 0;
}

static void download_done(Download *download) {
    if (download->fd >= 0)
        offload(close_file, download);
    free(download->chunk);
}

/* Leaves the chunk empty, without ending, if a pipe or device has nothing yet. */
static int fill_chunk(void *argument) {
    Download *download = argument;
    download->filled = 0;
    while (download->filled < CHUNK_SIZE && !download->ended) {
        size_t room = CHUNK_SIZE - download->filled;
        size_t size = download->wanted < (int64_t)room ? (size_t)download->wanted : room;
        if (download->direct && size < CHUNK_SIZE)
            download->direct = !bulk_set_direct(download->fd, false);
        ssize_t got = read(download->fd, download->chunk + download->filled, size);
        if (got < 0 && errno == EINVAL && download->direct) {
            download->direct = false;
            bulk_set_direct(download->fd, false);
            continue;
        }
        if (got < 0 && errno == EAGAIN)
            break;
        if (got < 0)
            return path_failure(download->request->error, "read", download->request->path);
        download->filled += (size_t)got;
        download->wanted -= got;
        download->ended = got == 0 || download->wanted == 0;
    }
    return download->ended ? close_file(download) : 0;
}

/* Files in /proc and /sys give a size that is not their length. They take up no blocks and are
 * short, so reading a little tells the truth. */
static int64_t true_size(Download *download) {
    if (!S_ISREG(download->status.st_mode))
        return -1;
    if (download->status.st_blocks > 0 || download->status.st_size > (off_t)CHUNK_SIZE)
        return download->status.st_size;
    uint8_t byte;
    off_t size = download->status.st_size;
    if (size == 0)
        return pread(download->fd, &byte, 1, 0) == 0 ? 0 : -1;
    return pread(download->fd, &byte, 1, size - 1) == 1 ? size : -1;
}

static int open_file(void *argument) {
    Download *download = argument;
    FileRequest *request = download->request;
    download->fd = open(request->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (download->fd < 0 || fstat(download->fd, &download->status) < 0)
        return path_failure(request->error, "read", request->path);
    if (S_ISDIR(download->status.st_mode)) {
        errno = EISDIR;
        return path_failure(request->error, "read", request->path);
    }
    int64_t size = download->size = true_size(download);
    if (download->offset < 0)
        download->offset = size + download->offset > 0 ? size + download->offset : 0;
    if (size >= 0 && download->offset > size)
        download->offset = size;
    if (size >= 0 && download->wanted > size - download->offset)
        download->wanted = size - download->offset;
    if (download->offset > 0 && lseek(download->fd, download->offset, SEEK_SET) < 0)
        return error_field(request->error, EINVAL, "offset", "%s can only be read from its start",
                           request->path);
    download->direct = size >= 0 && download->wanted >= (int64_t)DIRECT_LENGTH_MIN &&
                       download->offset % BULK_ALIGNMENT == 0 &&
                       bulk_set_direct(download->fd, true);
    download->chunk = download->direct ? bulk_allocate() : xrealloc(NULL, CHUNK_SIZE);
    /* A pipe that has had no writer yet would look as if it had ended. */
    return S_ISFIFO(download->status.st_mode) ? 0 : fill_chunk(download);
}

int files_read(FileRequest *request) {
    int64_t length = json_get_integer(request->fields, "length");
    CLEANUP(download_done)
    Download download = {
        .request = request,
        .fd = -1,
        .offset = json_get_integer(request->fields, "offset"),
        .wanted = length > 0 ? length : INT64_MAX,
    };
    TRY(offload(open_file, &download));
    length = (int64_t)download.filled;
    if (!download.ended)
        length = download.size < 0 ? -1 : length + download.wanted;
    TRY(stream_send_packed(request->stream, request->error, "{s:I, s:I, s:I, s:I}", "offset",
                           (json_int_t)download.offset, "length", (json_int_t)length, "size",
                           (json_int_t)download.size, "modified_at",
                           (json_int_t)entry_modified_at(&download.status)));
    for (;;) {
        if (download.filled > 0)
            TRY(stream_send_data(request->stream, 0, 0, download.chunk, download.filled,
                                 request->error));
        else if (!download.ended && task_wait_fd(download.fd, EV_READ, FOREVER) < 0)
            return error_set(request->error, ECANCELED, "the read was abandoned");
        if (download.ended)
            return 0;
        TRY(offload(fill_chunk, &download));
    }
}
