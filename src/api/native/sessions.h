/* Sessions as the native API shows them. */
#pragma once

#include "api/native/route.h"

/* The "Session" schema, with a null "attach". */
json_t *session_json(const Session *session);
/* A route's `finish`: gives the session in the reply an "attach" with a new token. */
int session_reply_add_attach(Call *call, Error *error);
