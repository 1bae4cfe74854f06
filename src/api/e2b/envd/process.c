/* The service process.Process. */
#include "api/e2b/envd/methods.h"
#include "api/e2b/envd/output.h"
#include "base/encoding.h"
#include "base/text.h"

#include <signal.h>
#include <string.h>

#define TEXT_MAX (64 * KIB)

static int read_selector(const json_t *message, ProcessSelector *ret, Error *error) {
    json_t *process = json_object_get(message, "process");
    int64_t pid = 0;
    *ret = (ProcessSelector){0};
    TRY(json_field_integer(process, "pid", 0, UINT32_MAX, &pid, error));
    TRY(json_field_string(process, "tag", TEXT_MAX, &ret->tag, error));
    if (ret->tag)
        return 0;
    if (pid == 0 || pid > INT32_MAX)
        return error_set(error, ESRCH, "no process has the pid %lld", (long long)pid);
    ret->pid = (int)pid;
    return 0;
}

/* Leaves the size at zero if the message has no terminal. */
static int read_terminal(const json_t *message, int *columns, int *rows, Error *error) {
    json_t *terminal = NULL;
    TRY(json_field_object(message, "pty", &terminal, error));
    if (!terminal)
        return 0;
    const json_t *size = json_object_get(terminal, "size");
    int64_t width = 0, height = 0;
    TRY(json_field_integer(size, "cols", 0, UINT16_MAX, &width, error));
    TRY(json_field_integer(size, "rows", 0, UINT16_MAX, &height, error));
    *columns = width ? (int)width : 80;
    *rows = height ? (int)height : 24;
    return 0;
}

/* Adds to spec->argv. */
static int read_spec(const json_t *request, ProcessSpec *spec, Error *error) {
    const json_t *config = json_object_get(request, "process");
    const char *command = "";
    json_t *arguments = NULL;
    TRY(json_field_string(config, "cmd", TEXT_MAX, &command, error));
    TRY(json_field_array(config, "args", PROCESS_ARGUMENTS_MAX, &arguments, error));
    json_array_append_new(spec->argv, json_string(command));
    json_array_extend(spec->argv, arguments);
    TRY(json_field_object(config, "envs", &spec->environment, error));
    TRY(json_field_string(config, "cwd", TEXT_MAX, &spec->cwd, error));
    if (text_equal(spec->cwd, ""))
        spec->cwd = NULL;
    TRY(json_field_string(request, "tag", TEXT_MAX, &spec->tag, error));
    TRY(json_field_bool(request, "stdin", &spec->open_stdin, error));
    TRY(read_terminal(request, &spec->columns, &spec->rows, error));
    return process_spec_check(spec, error);
}

int rpc_process_start(ConnectCall *call, Error *error) {
    Id id = id_new("proc_");
    json_auto_t *argv = json_array();
    ProcessSpec spec = {.id = id.text, .argv = argv, .user = call->user, .open_stdin = true};
    TRY(read_spec(call->request, &spec, error));
    if (call->deadline != FOREVER) {
        int64_t left = call->deadline - clock_monotonic_ms();
        spec.timeout_ms = left > 0 ? left : 1;
    }
    AUTO_PROCESS_READER ProcessReader *reader = NULL;
    int result = process_start(call->sandbox, &spec, &reader, error);
    /* To the SDKs, "not found" would mean the process. */
    if (result == -ENOENT || result == -EACCES)
        return error_set(error, EINVAL, "%s", error->message);
    TRY(result);
    return output_relay(call, reader, true, error);
}

int rpc_process_connect(ConnectCall *call, Error *error) {
    ProcessSelector selector;
    TRY(read_selector(call->request, &selector, error));
    AUTO_PROCESS_READER ProcessReader *reader = NULL;
    TRY(process_attach(call->sandbox, &selector, PROCESS_OUTPUT_LIVE, &reader, error));
    return output_relay(call, reader, false, error);
}

static json_t *view_process(const json_t *process) {
    json_t *argv = json_object_get(process, "argv");
    json_t *arguments = json_copy(argv);
    json_array_remove(arguments, 0);
    return json_pack("{s:O, s:s*, s:{s:O*, s:o*, s:O*, s:s*}}", "pid",
                     json_object_get(process, "pid"), "tag", json_get_string(process, "tag"),
                     "config", "cmd", json_array_get(argv, 0), "args", arguments, "envs",
                     json_object_get(process, "environment"), "cwd",
                     json_get_string(process, "cwd"));
}

int rpc_process_list(ConnectCall *call, Error *error) {
    json_auto_t *running = NULL;
    TRY(process_list(call->sandbox, &running, error));
    json_t *processes = json_array();
    for (size_t i = 0; i < json_array_size(running); i++)
        json_array_append_new(processes, view_process(json_array_get(running, i)));
    return connect_put(call, json_pack("{s:o}", "processes", processes));
}

int rpc_process_update(ConnectCall *call, Error *error) {
    ProcessSelector selector;
    int columns = 0, rows = 0;
    TRY(read_selector(call->request, &selector, error));
    TRY(read_terminal(call->request, &columns, &rows, error));
    return columns ? process_resize(call->sandbox, &selector, columns, rows, error) : 0;
}

static int write_input(ConnectCall *call, const ProcessSelector *selector, const json_t *message,
                       Error *error) {
    const json_t *input = json_object_get(message, "input");
    const char *text = "";
    TRY(json_field_string(input, "stdin", CONNECT_MESSAGE_MAX, &text, error));
    TRY(json_field_string(input, "pty", CONNECT_MESSAGE_MAX, &text, error));
    size_t length = 0;
    AUTO_FREE void *bytes = base64_decode(text, strlen(text), &length);
    if (!bytes)
        return error_set(error, EINVAL, "the input is not base64");
    return process_write(call->sandbox, selector, bytes, length, error);
}

int rpc_process_send_input(ConnectCall *call, Error *error) {
    ProcessSelector selector;
    TRY(read_selector(call->request, &selector, error));
    return write_input(call, &selector, call->request, error);
}

int rpc_process_stream_input(ConnectCall *call, Error *error) {
    const json_t *start = json_object_get(call->request, "start");
    if (!start)
        return error_set(error, EINVAL, "the first message must be \"start\"");
    ProcessSelector selector;
    json_auto_t *process = NULL;
    TRY(read_selector(start, &selector, error));
    TRY(process_describe(call->sandbox, &selector, &process, error));
    if (json_object_get(process, "exit"))
        return error_set(error, ESRCH, "the process has ended");
    /* Unlike a pid or a tag, this never passes to another process. */
    selector = (ProcessSelector){.id = json_get_string(process, "id")};
    for (;;) {
        json_auto_t *message = NULL;
        int result = connect_receive(call, &message, error);
        if (result <= 0)
            return result < 0 ? result : connect_send(call, json_object(), error);
        TRY(connect_check_deadline(call, error));
        const json_t *data = json_object_get(message, "data");
        if (data)
            TRY(write_input(call, &selector, data, error));
    }
}

int rpc_process_close_stdin(ConnectCall *call, Error *error) {
    ProcessSelector selector;
    TRY(read_selector(call->request, &selector, error));
    return process_close_stdin(call->sandbox, &selector, error);
}

int rpc_process_send_signal(ConnectCall *call, Error *error) {
    ProcessSelector selector;
    TRY(read_selector(call->request, &selector, error));
    /* An enumeration comes by name or by number. */
    const char *name = json_get_string(call->request, "signal");
    int64_t signal = text_equal(name, "SIGNAL_SIGKILL") ? SIGKILL
                     : text_equal(name, "SIGNAL_SIGTERM")
                         ? SIGTERM
                         : json_get_integer(call->request, "signal");
    if (signal != SIGKILL && signal != SIGTERM)
        return error_set(error, EINVAL, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return process_signal(call->sandbox, &selector, (int)signal, error);
}
