/* A process session's events, for either kind of outlet. */
#pragma once

#include "api/native/outlet.h"

typedef struct ProcessStream {
    ProcessReader *reader;
    bool cursor_unknown; /* Last-Event-ID was none of ours, so all is replayed */
    bool is_answering;   /* a frame of the client's */
    Condition answered;
} ProcessStream;

/* Starts the program of the call's session if nobody has, and otherwise joins it after
 * Last-Event-ID. Nothing is sent yet. */
int process_stream_open(Call *call, bool can_write, ProcessStream *stream, Error *error);
/* Sends every event from "process_started" to "process_exited". */
int process_stream_send(Call *call, ProcessStream *stream, Outlet *outlet, Error *error);
void process_stream_close(ProcessStream *stream);

/* Answers with the whole stream as server-sent events, led by a "command" event if one is given. */
int process_stream_serve(Call *call, json_t *command, Error *error);
