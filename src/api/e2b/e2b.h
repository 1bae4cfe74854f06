/* The E2B API. */
#pragma once

#include "http/exchange.h"

int e2b_init(const char *data_dir, Error *error);
/* False if the request is for someone else. */
bool e2b_serve(Exchange *exchange);
