/* GET and POST /files: the contents of a guest's files. */
#pragma once

#include "control/sandbox.h"
#include "http/exchange.h"

/* For a request that has proved its right. A failure is the caller's to answer. */
int transfer_serve(Exchange *exchange, const Sandbox *sandbox, Error *error);
