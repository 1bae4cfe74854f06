/* Calls put off until the loop's ready sockets have been read. Nothing is ever re-entered, and all
 * that one turn produces for a socket goes out in one write. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

/* A stage runs only while the earlier ones have nothing to do. */
typedef enum LaterStage {
    LATER_NOTIFY,
    LATER_FRAME,
    LATER_FLUSH,
    LATER_STAGE_COUNT
} LaterStage;

typedef struct Later {
    void (*function)(void *context); /* NULL: scheduling does nothing */
    void *context;
    LaterStage stage;
    bool queued;
    TAILQ_ENTRY(Later) in_queue;
} Later;

/* Scheduling twice still makes one call. */
void later_schedule(Later *later);
void later_cancel(Later *later);
