/* Requests for a guest's port that name it in their host, or come through a share link. */
#pragma once

#include "http/exchange.h"

/* Browsers and curl send every name under .localhost to loopback, with no DNS. */
#define INGRESS_DOMAIN_DEFAULT "sbx.localhost"

int ingress_init(Error *error);
/* AIRLOCK_DOMAIN in lower case: each name one label below it must lead to this server. */
const char *ingress_domain(void);
/* False if the request is for someone else. */
bool ingress_serve(Exchange *exchange);
