#include "cli/client/event_parser.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void event_parser_done(EventParser *parser) {
    free(parser->type);
    free(parser->id);
    free(parser->data);
    *parser = (EventParser){0};
}

static void keep_field(const char *line, const char *prefix, char **field) {
    const char *value = text_after(line, prefix);
    if (!value)
        return;
    free(*field);
    *field = xstrdup(value + (value[0] == ' '));
}

static int dispatch(const EventParser *parser, EventSink *sink, void *context, Error *error) {
    json_auto_t *data = NULL;
    TRY(json_parse(parser->data, strlen(parser->data), &data, error));
    return sink(context, parser->type ? parser->type : "message", parser->id, data, error);
}

int event_parser_feed(EventParser *parser, struct evbuffer *input, EventSink *sink, void *context,
                      Error *error) {
    for (int result = 0;;) {
        AUTO_FREE char *line = result == 0 ? evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF) : NULL;
        if (!line)
            return result;
        keep_field(line, "event:", &parser->type);
        keep_field(line, "id:", &parser->id);
        keep_field(line, "data:", &parser->data);
        if (line[0] != '\0')
            continue;
        result = parser->data ? dispatch(parser, sink, context, error) : 0;
        event_parser_done(parser);
    }
}
