#include "api/native/exec.h"

#include "api/native/command_spec.h"
#include "base/encoding.h"
#include "base/text.h"

#include <event2/buffer.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define OUTPUT_LIMIT_DEFAULT ((int64_t)MIB)
#define OUTPUT_LIMIT_MAX ((int64_t)(4 * MIB))

typedef struct Exec {
    const Sandbox *sandbox;
    Id id;
    ProcessSpec spec;
    bool base64;
    int64_t output_limit; /* of each of stdout and stderr */
    char *input;
    size_t input_length;
    struct evbuffer *out, *err;
    bool truncated;
    ProcessExit exit;
} Exec;

static void exec_done(Exec *exec) {
    free(exec->input);
    evbuffer_free(exec->out);
    evbuffer_free(exec->err);
}

static int read_request(const json_t *body, Exec *exec, Error *error) {
    const char *encoding = "text";
    const char *input = NULL;
    exec->spec.id = exec->id.text;
    TRY(command_spec_read(body, &exec->spec, error));
    TRY(json_field_integer(body, "output_limit", 0, OUTPUT_LIMIT_MAX, &exec->output_limit, error));
    TRY(json_field_string(body, "encoding", 16, &encoding, error));
    exec->base64 = text_equal(encoding, "base64");
    if (!exec->base64 && !text_equal(encoding, "text"))
        return error_field(error, EINVAL, "encoding", "encoding must be text or base64");
    TRY(json_field_string(body, "input", BODY_MAX_DEFAULT, &input, error));
    exec->spec.open_stdin = input != NULL;
    exec->spec.patient = input == NULL;
    if (!input)
        return 0;
    exec->input_length = strlen(input);
    exec->input =
        exec->base64 ? base64_decode(input, strlen(input), &exec->input_length) : xstrdup(input);
    return exec->input ? 0 : error_field(error, EINVAL, "input", "input is not base64");
}

/* A program need not read its input, so a failure here is not the call's. */
static void feed_input(void *argument) {
    const Exec *exec = argument;
    const ProcessSelector process = {.id = exec->id.text};
    Error error;
    if (process_write(exec->sandbox, &process, exec->input, exec->input_length, &error) >= 0)
        process_close_stdin(exec->sandbox, &process, &error);
}

static void keep_output(Exec *exec, struct evbuffer *kept, const ProcessEvent *event) {
    size_t room = (size_t)exec->output_limit - evbuffer_get_length(kept);
    evbuffer_add(kept, event->bytes, event->length < room ? event->length : room);
    exec->truncated |= event->length > room;
}

static int run_to_exit(Exec *exec, Error *error) {
    AUTO_PROCESS_READER ProcessReader *reader = NULL;
    TRY(process_start(exec->sandbox, &exec->spec, &reader, error));
    AUTO_TASK Task *feeder = exec->input ? task_start(feed_input, exec) : NULL;
    ProcessEvent event;
    do {
        TRY(process_read(reader, FOREVER, &event, error));
        if (event.type == PROCESS_STDOUT || event.type == PROCESS_STDERR)
            keep_output(exec, event.type == PROCESS_STDOUT ? exec->out : exec->err, &event);
    } while (event.type != PROCESS_EXIT);
    exec->truncated |= event.truncated;
    exec->exit = event.exit;
    return 0;
}

static json_t *output_json(const Exec *exec, struct evbuffer *kept) {
    size_t length = evbuffer_get_length(kept);
    if (length == 0)
        return json_string("");
    const void *bytes = evbuffer_pullup(kept, -1);
    if (!exec->base64)
        return json_lossy_string(bytes, length);
    AUTO_FREE char *text = base64_encode(bytes, length);
    return json_string_nocheck(text);
}

int exec_command(Call *call, Error *error) {
    CLEANUP(exec_done)
    Exec exec = {.sandbox = call->sandbox,
                 .id = id_new("proc_"),
                 .output_limit = OUTPUT_LIMIT_DEFAULT,
                 .out = evbuffer_new(),
                 .err = evbuffer_new()};
    TRY(read_request(call->body, &exec, error));
    int result = run_to_exit(&exec, error);
    /* The client has gone, and nobody else knows the process's id. */
    if (result < 0 && task_is_cancelled()) {
        TASK_SHIELD;
        Error ignored;
        process_signal(call->sandbox, &(ProcessSelector){.id = exec.id.text}, SIGKILL, &ignored);
    }
    TRY(result);
    return call_reply(call, error, "{s:s, s:i, s:s, s:o, s:o, s:b}", "process_id", exec.id.text,
                      "exit_code", exec.exit.code, "status", process_end_name(exec.exit.end),
                      "stdout", output_json(&exec, exec.out), "stderr",
                      output_json(&exec, exec.err), "output_truncated", exec.truncated);
}
