/* Reads server-sent events whose data is one line of JSON. */
#pragma once

#include "cli/client/client.h"

#include <event2/buffer.h>

/* Zero is a new one. */
typedef struct EventParser {
    char *type, *id, *data;
} EventParser;

/* Takes every whole line out of `input`. Stops at the first result of `sink` that is not 0. */
int event_parser_feed(EventParser *parser, struct evbuffer *input, EventSink *sink, void *context,
                      Error *error);
void event_parser_done(EventParser *parser);
