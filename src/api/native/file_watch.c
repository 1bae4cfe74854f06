/* File-watch sessions: made on the management API, and read as server-sent events. */
#include "api/native/areas.h"
#include "api/native/files.h"
#include "api/native/sessions.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define HEARTBEAT_MS 15000

static int create_session(Call *call, Error *error) {
    FileTarget target;
    bool recursive = false;
    TRY(file_target_read(call, "path", &target, error));
    TRY(json_field_bool(call->body, "recursive", &recursive, error));
    json_auto_t *request = json_pack("{s:s*, s:b}", "user", target.user, "recursive", recursive);
    SessionSpec spec = {.kind = SESSION_FILE_WATCH, .request = request, .path = target.path};
    AUTO_SESSION Session *session = NULL;
    TRY(session_create(call->sandbox, &spec, &session, error));
    call->reply = session_json(session);
    return 0;
}

typedef struct Feed {
    Exchange *exchange;
    int64_t last_id;
} Feed;

static int send_event(Feed *feed, bool numbered, json_t *event, Error *error) {
    json_auto_t *owned = event;
    char id[24];
    feed->last_id += numbered;
    snprintf(id, sizeof id, "%" PRId64, feed->last_id);
    AUTO_FREE char *text = json_print(event);
    return exchange_send_event(feed->exchange, json_get_string(event, "type"), numbered ? id : NULL,
                               text, error);
}

static int send_reason(Feed *feed, const char *type, const char *reason, Error *error) {
    return send_event(feed, true, json_pack("{s:s, s:s}", "type", type, "reason", reason), error);
}

static int forward_changes(Feed *feed, FileWatch *watch, Error *error) {
    for (json_int_t sequence = 1;;) {
        FileEvent change;
        int result = file_watch_next(watch, deadline_in(HEARTBEAT_MS), &change, error);
        if (result == -ETIMEDOUT)
            result = exchange_send_heartbeat(feed->exchange, error);
        else if (result == 0 && change.type == FILE_OVERFLOW)
            result = send_reason(feed, "resync_required", "file_watch_restarted", error);
        else if (result == 0)
            result = send_event(feed, true,
                                json_pack("{s:s, s:I, s:s, s:s}", "type", "file_event", "seq",
                                          sequence++, "path", change.path, "kind",
                                          file_event_name(change.type)),
                                error);
        TRY(result);
    }
}

int file_watch_send_events(Call *call, Error *error) {
    const Session *session = call->session;
    Feed feed = {call->exchange, 0};
    const char *resumed = exchange_header(call->exchange, "Last-Event-ID");
    if (resumed && !text_to_integer(resumed, 0, INT64_MAX, &feed.last_id))
        return error_set(error, EINVAL, "Last-Event-ID must be a whole number");
    if (feed.last_id >= INT64_C(1) << 52)
        feed.last_id = 0;

    AUTO_ATTACHMENT attachment = {0};
    attachment_begin(&attachment, session);
    FileTarget target = {call->sandbox, json_get_string(session->request, "user"), session->path};
    FileWatchOptions options = {.recursive = json_get_bool(session->request, "recursive")};
    AUTO_FILE_WATCH FileWatch *watch = NULL;
    TRY(file_watch_open(&target, &options, &watch, error));
    TRY(session_note_attach(session, error));

    exchange_begin_events(call->exchange);
    TRY(send_event(&feed, false,
                   json_pack("{s:s, s:s, s:i, s:s}", "type", "attached", "session_id",
                             session->id.text, "route_generation", 1, "current_node_id",
                             call->sandbox->node_id.text),
                   error));
    if (resumed)
        TRY(send_reason(&feed, "resync_required", "cursor_replay_unavailable", error));
    Error cause = {0};
    int result = forward_changes(&feed, watch, &cause);
    if (task_is_cancelled() && !attachment.revoked)
        return error_copy(error, &cause);
    if (!attachment.revoked)
        TRY(send_event(&feed, true,
                       json_pack("{s:s, s:s, s:s, s:b}", "type", "error", "code",
                                 "backend_stream_error", "message", cause.message, "retryable",
                                 result == -ENOTCONN),
                       error));
    /* A revoked task is cancelled, which stops a write only if it has to wait. */
    send_reason(&feed, "closed", attachment.revoked ? "revoked" : "error", NULL);
    exchange_finish(call->exchange);
    return 0;
}

static const Route routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}/file-watch-sessions", "create_file_watch_session",
     "Make a session whose events are the changes in a directory", create_session,
     .finish = session_reply_add_attach, .flags = ROUTE_IDEMPOTENT, .status = 201,
     .request = "WatchFiles", .response = "Session"},
    {0},
};

static const Schema schemas[] = {
    {"WatchFiles", FIELDS(PATH_FIELD, USER_FIELD, {"recursive", "boolean?", NULL})},
    {0},
};

const RouteArea file_watch_area = {"file watches", routes, schemas};
