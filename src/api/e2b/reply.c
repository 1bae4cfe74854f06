#include "api/e2b/reply.h"

#include "base/log.h"

#include <string.h>

static json_t *failure_body(int status, const char *message) {
    return json_pack("{s:i, s:o}", "code", status, "message",
                     json_lossy_string(message, strlen(message)));
}

void e2b_reply_failure(Exchange *exchange, int status, const char *message) {
    json_auto_t *body = failure_body(status, message);
    exchange_respond_json(exchange, status, body);
}

void e2b_reply_error(Exchange *exchange, const Error *error) {
    int status = error->code == -EDOM ? 400 : error_status(error);
    if (status == 500)
        log_error("E2B %s %s: %s", exchange_method(exchange), exchange_path(exchange),
                  error->message);
    json_auto_t *body = failure_body(status, error->message);
    if (error->reason[0])
        json_object_set_new(body, "error_code", json_string(error->reason));
    exchange_respond_json(exchange, status, body);
}
