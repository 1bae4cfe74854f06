/* The native API. */
#pragma once

#include "http/exchange.h"

/* Answers every request. */
void native_serve(Exchange *exchange);
