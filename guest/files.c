/* Chooses the file operation. docs/files.md describes the requests. */
#include "base/offload.h"
#include "base/text.h"
#include "guest/files/request.h"
#include "guest/operations.h"

#include <stdlib.h>

typedef struct Call {
    FileRequest *request;
    FileOperation *operation;
    json_t *reply;
} Call;

int send_each(Stream *stream, const json_t *messages, Error *error) {
    for (size_t i = 0; i < json_array_size(messages); i++)
        TRY(stream_send_message(stream, json_array_get(messages, i), error));
    return 0;
}

static int run_and_describe(void *argument) {
    Call *call = argument;
    FileRequest *request = call->request;
    if (call->operation)
        TRY(call->operation(request));
    if (call->operation == files_remove) {
        call->reply = json_object();
        return 0;
    }
    call->reply = entry_describe(request->path, &request->owners);
    if (!call->reply && errno == ENOTDIR)
        errno = ENOENT;
    return call->reply ? 0 : path_failure(request->error, "find", request->path);
}

static int reply_from_worker(FileRequest *request, FileOperation *operation) {
    Call call = {request, operation, NULL};
    TRY(offload(run_and_describe, &call));
    json_auto_t *reply = call.reply;
    return stream_send_message(request->stream, reply, request->error);
}

static int serve_path(UNUSED void *context, Stream *stream, json_t *fields, Error *error) {
    static const struct {
        const char *op;
        FileOperation *operation;
        bool streams;
    } operations[] = {
        {"file.stat", NULL, false},
        {"file.change", files_change, false},
        {"file.mkdir", files_make_directory, false},
        {"file.link", files_make_link, false},
        {"file.move", files_move, false},
        {"file.remove", files_remove, false},
        {"file.list", files_list, true},
        {"file.read", files_read, true},
        {"file.write", files_write, true},
        {"file.watch", files_watch, true},
        {"file.watcher.create", files_create_watcher, true},
        {"file.track", files_track, true},
        {"file.modified", files_modified, true},
    };
    const char *op = json_get_string(fields, "op");
    size_t i = 0;
    while (i < COUNT(operations) && !text_equal(op, operations[i].op))
        i++;
    if (i == COUNT(operations))
        return error_set(error, ENOSYS, "this sandbox's agent does not know %s", op);

    FileRequest request = {.stream = stream, .fields = fields, .error = error};
    TRY(account_find(json_get_string(fields, "user"), &request.account, error));
    TRY(path_from_field(&request, "path", &request.path));
    int result = operations[i].streams ? operations[i].operation(&request)
                                       : reply_from_worker(&request, operations[i].operation);
    free(request.path);
    return result;
}

int files_serve(void *context, Stream *stream, json_t *request, Error *error) {
    static const StreamRoute routes[] = {
        {"file.watcher.collect", files_collect_watcher},
        {"file.watcher.remove", files_remove_watcher},
        {"file.", serve_path},
    };
    return stream_dispatch(routes, COUNT(routes), context, stream, request, error);
}
