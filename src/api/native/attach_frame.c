#include "api/native/attach_frame.h"

#include "base/encoding.h"

#include <stdlib.h>
#include <string.h>

/* Jansson reads a long string far more slowly than base64 decodes. So when a frame ends as ours do,
 * in "data_base64":"...", the data is taken out first. Returns the rest of the frame, or NULL. */
static char *take_final_data(const char *text, size_t length, AttachFrame *frame) {
    static const char key[] = ",\"data_base64\":\"", ending[] = "\"}";
    if (length < strlen(key) + strlen(ending))
        return NULL;
    const char *end = text + length - strlen(ending);
    const char *found = memmem(text, end - text, key, strlen(key));
    if (!found || memcmp(end, ending, strlen(ending)) != 0 || memchr(text, '\0', found - text))
        return NULL;
    const char *data = found + strlen(key);
    frame->data = base64_decode(data, end - data, &frame->data_length);
    return frame->data ? xasprintf("%.*s%s", (int)(data - text), text, ending) : NULL;
}

int attach_frame_parse(const void *text, size_t length, AttachFrame *frame, Error *error) {
    AUTO_FREE char *rest = take_final_data(text, length, frame);
    TRY(json_parse(rest ? rest : text, rest ? strlen(rest) : length, &frame->fields, error));
    frame->type = json_get_string(frame->fields, "type");
    const char *encoded = json_get_string(frame->fields, "data_base64");
    if (encoded && !frame->data)
        frame->data = base64_decode(encoded, strlen(encoded), &frame->data_length);
    return 0;
}

void attach_frame_done(AttachFrame *frame) {
    json_decref(frame->fields);
    free(frame->data);
}
