/* Replies that point at an operation. */
#pragma once

#include "api/native/route.h"
#include "control/lifecycle.h"

int handle_reply(Call *call, const Handle *handle, Error *error);
/* A route's `finish`: honours "Prefer: wait", and adds the operation if it has ended. */
int handle_reply_add_operation(Call *call, Error *error);
