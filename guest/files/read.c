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
    int64_t wanted;         /* bytes not yet read, or INT64_MAX for all */
    uint8_t *chunk, *spare; /* one is sent while the other is filled */
    size_t chunk_size, filled;
    int ahead_result;
    bool direct, ended;
} Download;

/* Aligned for direct I/O, and with room before it for a frame's header. */
static uint8_t *chunk_new(size_t size) {
    uint8_t *memory = aligned_alloc(BULK_ALIGNMENT, BULK_ALIGNMENT + size);
    if (!memory)
        abort();
    return memory + BULK_ALIGNMENT;
}

static void chunk_free(uint8_t *chunk) {
    if (chunk)
        free(chunk - BULK_ALIGNMENT);
}

static int close_file(void *argument) {
    close_at(&((Download *)argument)->fd);
    return 0;
}

static void download_done(Download *download) {
    if (download->fd >= 0)
        offload(close_file, download);
    chunk_free(download->chunk);
    chunk_free(download->spare);
}

/* Leaves the chunk empty, without ending, if a pipe or device has nothing yet. */
static int fill_chunk(void *argument) {
    Download *download = argument;
    download->filled = 0;
    while (download->filled < download->chunk_size && !download->ended) {
        size_t room = download->chunk_size - download->filled;
        size_t size = download->wanted < (int64_t)room ? (size_t)download->wanted : room;
        if (download->direct && size < download->chunk_size)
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
    download->chunk_size = download->direct ? BULK_BLOCK_SIZE : CHUNK_SIZE;
    download->chunk = chunk_new(download->chunk_size);
    /* A pipe that has had no writer yet would look as if it had ended. */
    return S_ISFIFO(download->status.st_mode) ? 0 : fill_chunk(download);
}

static void read_ahead(void *argument) {
    Download *download = argument;
    download->ahead_result = offload(fill_chunk, download);
}

/* Direct reads get no read-ahead from the kernel, and the channel would stand idle during each. */
static int send_and_read_ahead(Download *download) {
    uint8_t *full = download->chunk;
    size_t length = download->filled;
    download->chunk = download->spare ? download->spare : chunk_new(download->chunk_size);
    download->spare = full;
    Task *reader = bulk_start(read_ahead, download);
    Error failure; /* the reader has the request's */
    int result = stream_send_in_place(download->request->stream, 0, 0, full, length, &failure);
    task_join(reader);
    return result < 0 ? error_copy(download->request->error, &failure) : download->ahead_result;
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
        if (download.direct && !download.ended) {
            TRY(send_and_read_ahead(&download));
            continue;
        }
        if (download.filled > 0)
            TRY(stream_send_in_place(request->stream, 0, 0, download.chunk, download.filled,
                                     request->error));
        else if (!download.ended && task_wait_fd(download.fd, EV_READ, FOREVER) < 0)
            return error_set(request->error, ECANCELED, "the read was abandoned");
        if (download.ended)
            return 0;
        TRY(offload(fill_chunk, &download));
    }
}
