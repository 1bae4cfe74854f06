/* Requests to a port's own host name. The guest has that origin to itself, so its cookies and its
 * Authorization field pass, and only Airlock's credentials are taken out. */
#pragma once

#include "http/exchange.h"

int ingress_serve_by_host(Exchange *exchange, const char *sandbox_id, int port, Error *error);
