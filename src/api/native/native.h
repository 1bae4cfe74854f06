/* The native API. */
#pragma once

#include "http/exchange.h"

int native_init(const char *data_dir, Error *error);
/* Answers every request. */
void native_serve(Exchange *exchange);
