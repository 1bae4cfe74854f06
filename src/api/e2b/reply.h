/* Failures in the form that E2B's clients read: {"code": STATUS, "message"}. */
#pragma once

#include "http/exchange.h"

void e2b_reply_failure(Exchange *exchange, int status, const char *message);
/* With the status that the error's errno stands for. */
void e2b_reply_error(Exchange *exchange, const Error *error);
