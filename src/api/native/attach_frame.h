/* One text frame of a session's WebSocket, in either direction. */
#pragma once

#include "base/json.h"

typedef struct AttachFrame {
    json_t *fields;
    const char *type; /* or NULL */
    void *data;       /* its "data_base64" decoded; NULL if that is missing or malformed */
    size_t data_length;
} AttachFrame;

int attach_frame_parse(const void *text, size_t length, AttachFrame *frame, Error *error);
void attach_frame_done(AttachFrame *frame);
#define AUTO_ATTACH_FRAME CLEANUP(attach_frame_done) AttachFrame
