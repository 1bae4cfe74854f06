/* Whole frames over a descriptor: the layer under wire/mux.h. */
#pragma once

#include "base/task.h"
#include "wire/frame.h"

#include <sys/types.h>

typedef struct Line Line;

typedef struct LineOwner {
    /* Takes the frame. A failure ends the line. */
    int (*on_frame)(void *context, Frame *frame, Error *error);
    /* The line has stopped. It may not be freed from here. */
    void (*on_failure)(void *context, const Error *cause);
    void *context;
} LineOwner;

/* Stands between a line and its descriptor, as TLS does. The calls are like read(2) and write(2).
 * A write that gave EAGAIN is repeated with at least the same bytes. */
typedef struct LineLayer {
    ssize_t (*read)(void *session, void *bytes, size_t size);
    ssize_t (*write)(void *session, const void *bytes, size_t length);
    void (*free)(void *session);
    void *session;
} LineLayer;

/* Takes over `fd`, and the session of `layer`, which may be NULL. */
Line *line_new(int fd, bool serial, const LineLayer *layer, const LineOwner *owner);
/* Stops reading and writing, and closes the descriptor. Repeatable. */
void line_stop(Line *line);
void line_free(Line *line);

/* Has bulk input gather for a moment between reads. A reader that each write wakes is put on the
 * writer's processor, and takes it away from the writer. */
void line_rest_during_bulk(Line *line);
/* While held, input stays in the descriptor. Not for a line with a layer. */
void line_hold_input(Line *line, bool is_held);
/* Drops input up to a hello: one with the marker of `sent`, or any if that is NULL. */
void line_seek_hello(Line *line, const FrameHeader *sent);
/* Takes the frame. It is written once the loop has nothing else to do, with others if it can. */
void line_send(Line *line, Frame *frame);
/* Writes at once what the descriptor takes, and copies only the rest. The FRAME_HEADER_SIZE bytes
 * before `payload` hold the header meanwhile, and are then put back. */
void line_send_in_place(Line *line, const FrameHeader *header, uint8_t *payload);
void line_drop_unsent(Line *line);
size_t line_unsent(const Line *line);
/* Woken when unsent frames have been written, or the line has stopped. */
Condition *line_drained(Line *line);
