/* The routes that define something to run. But for exec, it is the first attach that runs it. */
#include "api/native/areas.h"
#include "api/native/command_spec.h"
#include "api/native/exec.h"
#include "api/native/process_stream.h"
#include "api/native/sessions.h"

#define TERMINAL_COLUMNS 80
#define TERMINAL_ROWS 24

static int create_session(Call *call, SessionKind kind, const json_t *request, Error *error) {
    TRY(command_spec_read(request, &(ProcessSpec){0}, error));
    TRY(session_create(call->sandbox, &(SessionSpec){.kind = kind, .request = request},
                       &call->session, error));
    call->reply = session_json(call->session);
    return 0;
}

static int create_process_session(Call *call, Error *error) {
    json_auto_t *request = command_spec_copy(call->body);
    return create_session(call, SESSION_PROCESS, request, error);
}

static int create_terminal_session(Call *call, Error *error) {
    int columns = TERMINAL_COLUMNS, rows = TERMINAL_ROWS;
    json_t *size = NULL;
    json_t *argv = NULL;
    TRY(json_field_object(call->body, "size", &size, error));
    if (size)
        TRY(json_field_within("size", terminal_size_read(size, &columns, &rows, error), error));
    TRY(json_field_array(call->body, "command", PROCESS_ARGUMENTS_MAX, &argv, error));

    json_auto_t *request = command_spec_copy(call->body);
    if (json_array_size(argv) == 0)
        json_object_set_new(request, "command", json_pack("[s]", "/bin/sh"));
    json_object_set_new(request, "pty", json_pack("{s:i, s:i}", "cols", columns, "rows", rows));
    json_object_set_new(request, "stdin", json_true());
    return create_session(call, SESSION_TERMINAL, request, error);
}

static int create_command(Call *call, Error *error) {
    if (call_accepts_events(call) && json_is_object(json_object_get(call->body, "pty")))
        return error_field(error, EINVAL, "pty",
                           "a command with a pty needs a WebSocket, not text/event-stream");
    TRY(create_process_session(call, error));
    const Session *session = call->session;
    return call_reply(call, error, "{s:s, s:s, s:s, s:s, s:n, s:o, s:o, s:o}", "session_id",
                      session->id.text, "process_id", session->process_id.text, "sandbox_id",
                      session->sandbox_id.text, "state", session_state_name(session->state),
                      "attach", "created_at", json_time(session->created_at), "updated_at",
                      json_time(session->updated_at), "expires_at", json_time(session->expires_at));
}

static int stream_if_asked(Call *call, Error *error) {
    TRY(session_reply_add_attach(call, error));
    if (!call_accepts_events(call) || !call->sandbox)
        return 0;
    if (call->is_replay)
        TRY(session_get(call->sandbox->id.text, json_get_string(call->reply, "session_id"),
                        &call->session, error));
    return process_stream_serve(call, call->reply, error);
}

static const Route routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}/exec", "exec_command",
     "Run a command and return its result", exec_command,
     .flags = ROUTE_IDEMPOTENT_BRIEFLY | ROUTE_KEY_OPTIONAL, .request = "ExecRequest",
     .response = "ExecResult"},
    {"POST", "/v1/sandboxes/{sandbox_id}/commands", "create_command",
     "Create a command, and stream it at once if the client accepts events", create_command,
     stream_if_asked, ROUTE_IDEMPOTENT | ROUTE_EVENTS, 201, .request = "CommandSpec",
     .response = "Command"},
    {"POST", "/v1/sandboxes/{sandbox_id}/process-sessions", "create_process_session",
     "Create a command, described as a session", create_process_session, session_reply_add_attach,
     ROUTE_IDEMPOTENT, 201, .request = "CommandSpec", .response = "Session"},
    {"POST", "/v1/sandboxes/{sandbox_id}/terminal-sessions", "create_terminal_session",
     "Create a terminal", create_terminal_session, session_reply_add_attach, ROUTE_IDEMPOTENT, 201,
     .request = "CreateTerminalSession", .response = "Session"},
    {0},
};

static const Schema schemas[] = {
    {"CommandSpec",
     FIELDS(COMMAND_SPEC_FIELDS, {"stdin", "boolean?", "Keeps stdin open for a WebSocket."})},
    {"TerminalSize", FIELDS({"cols", "integer", NULL}, {"rows", "integer", NULL})},
    {"Command", FIELDS({"session_id", "string", NULL}, {"process_id", "string", "The same id."},
                       {"sandbox_id", "string", NULL}, {"state", "string", "The session's."},
                       {"attach", "Attach?", NULL}, {"created_at", "time", NULL},
                       {"updated_at", "time", NULL}, {"expires_at", "time?", NULL})},
    {"CreateTerminalSession",
     FIELDS({"command", "string[]?", "/bin/sh by default."}, {"cwd", "string?", NULL},
            {"env", "string{}?", NULL}, {"user", "string?", NULL}, {"timeout", "duration?", NULL},
            {"size", "TerminalSize?", "80 by 24 by default."})},
    {"ExecRequest",
     FIELDS(COMMAND_SPEC_FIELDS, {"input", "string?", "All of its stdin."},
            {"encoding", "text|base64?",
             "Of input, stdout and stderr. In text, what is not UTF-8 becomes U+FFFD."},
            {"output_limit", "integer?",
             "Bytes kept of each of stdout and stderr: 1 MiB by default, 4 MiB at most."})},
    {"ExecResult", FIELDS({"process_id", "string", NULL},
                          {"exit_code", "integer", "128 plus the signal, if there was one."},
                          {"status", "exited|signaled|timed_out", NULL}, {"stdout", "string", NULL},
                          {"stderr", "string", NULL}, {"output_truncated", "boolean", NULL})},
    {0},
};

const RouteArea command_area = {"commands", routes, schemas};
