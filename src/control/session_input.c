#include "control/session_input.h"

#include "base/text.h"
#include "control/process.h"

#include <stdlib.h>
#include <string.h>

struct SessionInput {
    Session *session;
    Sandbox *sandbox;
    int users; /* the writer, and the task that delivers */
    int64_t taken;
    void *undelivered; /* NULL when idle */
    size_t undelivered_length;
    Error failure; /* of the last delivery */
    Condition delivered;
    LIST_ENTRY(SessionInput) in_all;
};

static LIST_HEAD(, SessionInput) inputs;

int session_input_open(const Session *session, SessionInput **ret, Error *error) {
    /* The caller's copy may be older than the last writer's count. */
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_SESSION Session *current = NULL;
    TRY(sandbox_load(session->sandbox_id.text, &sandbox, error));
    TRY(session_get(NULL, session->id.text, &current, error));
    SessionInput *input;
    LIST_FOREACH (input, &inputs, in_all)
        if (text_equal(input->session->id.text, session->id.text))
            break;
    if (!input) {
        input = NEW(SessionInput);
        input->taken = current->input_bytes;
        input->session = TAKE(current);
        input->sandbox = TAKE(sandbox);
        LIST_INSERT_HEAD(&inputs, input, in_all);
    }
    input->users++;
    *ret = input;
    return 0;
}

void session_input_close(SessionInput *input) {
    if (!input)
        return;
    while (input->users == 1 && input->taken != input->session->input_bytes) {
        input->session->input_bytes = input->taken;
        session_note_input(input->session, input->taken, NULL);
    }
    if (--input->users > 0)
        return;
    LIST_REMOVE(input, in_all);
    session_free(input->session);
    sandbox_free(input->sandbox);
    free(input);
}

/* A write that is cancelled stops at an unknown byte, so it has a task of its own. That ends with
 * the process at the latest. */
static void deliver(void *argument) {
    SessionInput *input = argument;
    const ProcessSelector process = {.id = input->session->process_id.text};
    if (process_write(input->sandbox, &process, input->undelivered, input->undelivered_length,
                      &input->failure) >= 0)
        input->failure.code = 0;
    free(TAKE(input->undelivered));
    condition_wake(&input->delivered);
    session_input_close(input);
}

static int await_delivery(SessionInput *input, Error *error) {
    while (input->undelivered)
        if (condition_wait(&input->delivered, FOREVER) < 0)
            return error_set(error, ECANCELED, "the write was cancelled");
    return 0;
}

int session_input_write(SessionInput *input, int64_t offset, const void *bytes, size_t length,
                        Error *error) {
    TRY(await_delivery(input, error));
    int64_t start = offset == INPUT_AT_END ? input->taken : offset;
    size_t repeated = start < input->taken ? (size_t)(input->taken - start) : 0;
    if (repeated >= length)
        return 0;
    input->taken = start + (int64_t)length;
    input->undelivered_length = length - repeated;
    input->undelivered =
        memcpy(xrealloc(NULL, length), (const char *)bytes + repeated, length - repeated);
    input->users++;
    task_detach(deliver, input);
    TRY(await_delivery(input, error));
    return input->failure.code < 0 ? error_copy(error, &input->failure) : 0;
}

int session_input_finish(SessionInput *input, Error *error) {
    TRY(await_delivery(input, error));
    return process_close_stdin(input->sandbox,
                               &(ProcessSelector){.id = input->session->process_id.text}, error);
}
