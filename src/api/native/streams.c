/* The routes that attach to a session. */
#include "api/native/areas.h"
#include "api/native/attach.h"
#include "api/native/files.h"
#include "api/native/process_stream.h"

static int stream_events(Call *call, Error *error) {
    if (call->session->kind == SESSION_PROCESS)
        return process_stream_serve(call, NULL, error);
    if (call->session->kind == SESSION_FILE_WATCH)
        return file_watch_send_events(call, error);
    return error_set(error, EINVAL, "a %s session has no event stream: use its attach URL",
                     session_kind_name(call->session->kind));
}

static const Route routes[] = {
    {"GET", "/v1/sessions/{session_id}/events", "stream_session_events",
     "Start or join a session, and stream its events after Last-Event-ID", stream_events,
     .flags = ROUTE_ATTACH_TOKEN | ROUTE_DATA_PLANE | ROUTE_EVENTS},
    {"GET", "/v1/sessions/{session_id}/attach", "attach_session",
     "Start or join a session over a WebSocket, which also takes input", attach_websocket,
     .flags = ROUTE_ATTACH_TOKEN | ROUTE_TOKEN_IN_FRAME | ROUTE_DATA_PLANE, .status = 101},
    {0},
};

static const Schema schemas[] = {
    {"Event",
     FIELDS({"type", "string",
             "command, attached, process_started, stdout, stderr, resync_required, process_exited, "
             "file_event, input_accepted, control_accepted, held, error or closed."},
            {"id", "integer?", "On a WebSocket: what Last-Event-ID resumes after."},
            {"command", "Command?", "command"}, {"session_id", "string?", "attached"},
            {"route_generation", "integer?", "attached"},
            {"current_node_id", "string?", "attached"},
            {"process_id", "string?", "process_started, process_exited"},
            {"pid", "integer?", "process_started"},
            {"seq", "integer?", "Counts output, or repeats that of a client's frame."},
            {"data_base64", "base64?", "stdout, stderr"},
            {"exit_code", "integer?", "process_exited: 128 plus the signal, if there was one."},
            {"status", "exited|signaled|timed_out?", "process_exited"},
            {"output_truncated", "boolean?", "process_exited"}, {"path", "string?", "file_event"},
            {"kind", "string?", "file_event"}, {"sandbox_id", "string?", "held"},
            {"reason", "string?", "resync_required, closed"}, {"code", "string?", "error"},
            {"message", "string?", "error"}, {"retryable", "boolean?", "error"},
            {"details", "ErrorDetail[]?", "error"})},
    {0},
};

const RouteArea stream_area = {"streams", routes, schemas};
