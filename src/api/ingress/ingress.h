/* Requests for a guest's port that name it in their host, or come through a share link. */
#pragma once

#include "http/exchange.h"

/* False if the request is for someone else. */
bool ingress_serve(Exchange *exchange);
