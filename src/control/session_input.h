/* A session's standard input, written so that a writer can lose its connection and go on with no
 * byte lost or repeated. */
#pragma once

#include "control/session.h"

#define INPUT_AT_END (-1)

typedef struct SessionInput SessionInput;

int session_input_open(const Session *session, SessionInput **ret, Error *error);
/* NULL is fine. */
void session_input_close(SessionInput *input);

/* `offset` counts the bytes before these, or is INPUT_AT_END. What was taken before is skipped. If
 * the caller is cancelled, the bytes are either not taken or still written whole. */
int session_input_write(SessionInput *input, int64_t offset, const void *bytes, size_t length,
                        Error *error);
/* Ends the process's input, after all that was taken. */
int session_input_finish(SessionInput *input, Error *error);
