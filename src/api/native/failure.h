/* Errors as the native API sends them. */
#pragma once

#include "api/native/route.h"

/* {code, message, retryable, details}, with the management API's codes or the data plane's. */
json_t *failure_json(const Error *error, bool data_plane);
void failure_send(Call *call, const char *request_id, const Error *error);

/* Refuses a request field that asks for something this server cannot do. */
int refuse_field(const char *field, const char *why, Error *error);
