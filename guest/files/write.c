/* Receives a file: the bytes, then a message that commits them. Without that nothing changes. */
#include "base/offload.h"
#include "guest/files/batch.h"
#include "guest/files/bulk.h"
#include "guest/files/request.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LINKS_MAX 40
#define CACHED_BYTES MIB /* a whole number of the pieces that control sends */

typedef struct Upload {
    FileRequest *request;
    int fd;
    char *target;    /* where the path's links lead */
    char *draft;     /* NULL if the target is written in place */
    bool existed;    /* and if so: */
    struct stat old; /* what it was */
    bool appends;
    bool committed;
    int64_t written;
    Batch gathered, pending; /* one fills while the other is written */
    bool is_bulk, direct;
    Task *writer;
    int writer_result;
    json_t *entry;
} Upload;

static int failure(const Upload *upload) {
    return path_failure(upload->request->error, "write", upload->request->path);
}

/* Unlike realpath, this also follows a link to a file that is yet to be made. */
static int find_target(Upload *upload) {
    upload->target = xstrdup(upload->request->path);
    for (int hops = 0; hops < LINKS_MAX; hops++) {
        upload->existed = lstat(upload->target, &upload->old) == 0;
        if (!upload->existed)
            return errno == ENOENT ? 0 : failure(upload);
        if (!S_ISLNK(upload->old.st_mode))
            return 0;
        char text[PATH_MAX] = "";
        if (readlink(upload->target, text, sizeof text - 1) < 0)
            return failure(upload);
        AUTO_FREE char *folder = path_parent(upload->target);
        free(upload->target);
        upload->target = text[0] == '/' ? xstrdup(text) : path_join(folder, text);
    }
    errno = ELOOP;
    return failure(upload);
}

/* Not so for a pipe, a device, a setting of the kernel's, or a file that is a mount point. */
static bool is_replaceable(const char *path) {
    struct statx status;
    struct statfs system;
    if (statx(AT_FDCWD, path, 0, STATX_TYPE, &status) < 0 || statfs(path, &system) < 0)
        return true;
    return S_ISREG(status.stx_mode) && !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
           (system.f_blocks > 0 || system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

static int open_in_place(Upload *upload) {
    int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    upload->fd = open(upload->request->path, flags | (upload->appends ? O_APPEND : O_TRUNC));
    if (upload->fd < 0 && errno == ENXIO)
        return error_set(upload->request->error, EINVAL, "cannot write %s: nothing is reading it",
                         upload->request->path);
    return upload->fd < 0 ? failure(upload) : 0;
}

static int create(Upload *upload, const char *path, mode_t mode) {
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | (upload->appends ? O_APPEND : 0);
    upload->fd = open(path, flags, mode);
    if (upload->fd < 0 && errno == ENOENT && json_get_bool(upload->request->fields, "parents")) {
        TRY(path_make_parents(upload->request, path));
        upload->fd = open(path, flags, mode);
    }
    return upload->fd < 0 ? failure(upload) : 0;
}

/* There is no draft, as another append may be making the same file. */
static int open_for_append(Upload *upload) {
    const Account *account = &upload->request->account;
    int result = upload->existed ? -EEXIST : create(upload, upload->target, 0644);
    if (result == 0)
        return fchown(upload->fd, account->uid, account->gid) < 0 ? failure(upload) : 0;
    if (result != -EEXIST)
        return result;
    upload->existed = true;
    TRY(open_in_place(upload));
    return fstat(upload->fd, &upload->old) < 0 ? failure(upload) : 0;
}

static int open_draft(Upload *upload) {
    upload->draft = draft_beside(upload->target, upload->existed ? DRAFT_REPLACEMENT : DRAFT_NEW);
    TRY(create(upload, upload->draft, 0600));
    int64_t size = json_get_integer(upload->request->fields, "size_hint");
    if (size >= (int64_t)MIB && fallocate(upload->fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 &&
        (errno == ENOSPC || errno == EFBIG || errno == EDQUOT))
        return failure(upload);
    return 0;
}

static int open_file(void *argument) {
    Upload *upload = argument;
    if (!is_replaceable(upload->request->path)) {
        upload->target = xstrdup(upload->request->path);
        return open_in_place(upload);
    }
    TRY(find_target(upload));
    return upload->appends ? open_for_append(upload) : open_draft(upload);
}

/* Leaves some pending if a pipe or device has no room. */
static int write_pending(void *argument) {
    Upload *upload = argument;
    while (upload->pending.length > 0) {
        ssize_t wrote = batch_write(&upload->pending, upload->fd);
        if (wrote < 0 && errno == EINVAL && upload->direct) {
            upload->direct = false;
            bulk_set_direct(upload->fd, false);
            continue;
        }
        if (wrote < 0 && errno == EAGAIN)
            break;
        if (wrote <= 0) {
            errno = wrote == 0 ? ENOSPC : errno;
            return failure(upload);
        }
        upload->written += wrote;
    }
    return 0;
}

static int publish_draft(Upload *upload) {
    FileRequest *request = upload->request;
    if (json_get_integer(request->fields, "size_hint") > upload->written &&
        ftruncate(upload->fd, upload->written) < 0)
        return failure(upload);
    if (upload->existed) {
        attributes_copy(upload->target, &upload->old, upload->draft);
        metadata_clear(upload->draft);
        fremovexattr(upload->fd, "security.capability"); /* as any write would */
    } else if (fchmod(upload->fd, 0644) < 0) {
        return failure(upload);
    }
    if ((!upload->existed || json_get_bool(request->fields, "take_over")) &&
        fchown(upload->fd, request->account.uid, request->account.gid) < 0)
        return failure(upload);
    TRY(attributes_apply(request, upload->draft));
    if (close(take_fd(&upload->fd)) < 0 || rename(upload->draft, upload->target) < 0)
        return failure(upload);
    return 0;
}

static int commit(void *argument) {
    Upload *upload = argument;
    FileRequest *request = upload->request;
    TRY(upload->draft ? publish_draft(upload) : attributes_apply(request, upload->target));
    upload->committed = true;
    close_at(&upload->fd);
    upload->entry = entry_describe(request->path, &request->owners);
    return upload->entry ? 0 : failure(upload);
}

/* An append is taken back only if nobody else has written meanwhile. */
static int abandon(void *argument) {
    Upload *upload = argument;
    struct stat status;
    int result = 0;
    if (upload->draft)
        result = unlink(upload->draft);
    else if (upload->existed && upload->written > 0 && fstat(upload->fd, &status) == 0 &&
             status.st_size == upload->old.st_size + upload->written)
        result = ftruncate(upload->fd, upload->old.st_size);
    close_at(&upload->fd);
    return result;
}

static void upload_done(Upload *upload) {
    task_stop(upload->writer);
    batch_clear(&upload->gathered);
    batch_clear(&upload->pending);
    if (!upload->committed)
        offload(abandon, upload);
    free(upload->target);
    free(upload->draft);
    json_decref(upload->entry);
}

static int write_and_wait(Upload *upload) {
    for (;;) {
        TRY(offload(write_pending, upload));
        if (upload->pending.length == 0)
            return 0;
        if (task_wait_fd(upload->fd, EV_WRITE, FOREVER) < 0)
            return error_set(upload->request->error, ECANCELED, "the upload was abandoned");
    }
}

static void write_behind(void *argument) {
    Upload *upload = argument;
    upload->writer_result = write_and_wait(upload);
}

static int await_writer(Upload *upload) {
    if (upload->writer)
        task_join(TAKE(upload->writer));
    return upload->writer_result;
}

/* Call once the writer has returned. */
static void make_gathered_pending(Upload *upload) {
    batch_clear(&upload->pending);
    upload->pending = upload->gathered;
    upload->gathered = (Batch){0};
}

/* The start of a file goes through the page cache, as a small one is likely to be read soon. */
static int write_piece(Upload *upload, Frame *piece) {
    if (!upload->is_bulk && upload->draft && upload->written == CACHED_BYTES)
        upload->is_bulk = upload->direct = bulk_set_direct(upload->fd, true);
    bool is_full = batch_add(&upload->gathered, piece);
    if (upload->is_bulk && !is_full)
        return 0;
    TRY(await_writer(upload));
    make_gathered_pending(upload);
    if (!upload->is_bulk)
        return write_and_wait(upload);
    upload->writer = bulk_start(write_behind, upload);
    return 0;
}

static int write_rest(Upload *upload) {
    TRY(await_writer(upload));
    if (upload->gathered.length == 0)
        return 0;
    upload->direct = !bulk_set_direct(upload->fd, false);
    make_gathered_pending(upload);
    return write_and_wait(upload);
}

int files_write(FileRequest *request) {
    CLEANUP(upload_done)
    Upload upload = {
        .request = request, .fd = -1, .appends = json_get_bool(request->fields, "append")};
    TRY(offload(open_file, &upload));
    if (json_get_bool(request->fields, "confirm"))
        TRY(stream_send_packed(request->stream, request->error, "{}"));
    for (;;) {
        Received piece;
        if (stream_receive(request->stream, FOREVER, &piece, NULL) <= 0) {
            await_writer(&upload); /* it shares the error */
            return error_set(request->error, ECANCELED, "the upload was abandoned");
        }
        if (piece.message)
            break;
        TRY(write_piece(&upload, stream_take_frame(request->stream)));
    }
    TRY(write_rest(&upload));
    TRY(offload(commit, &upload));
    return stream_send_message(request->stream, upload.entry, request->error);
}
