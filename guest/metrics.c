#include "guest/operations.h"

int metrics_serve(void *context, Stream *stream, json_t *request, Error *error) {
    return stream_dispatch(NULL, 0, context, stream, request, error);
}
