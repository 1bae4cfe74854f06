/* E2B's control API: sandboxes, secrets and templates, authorised by an API key. */
#pragma once

#include "http/exchange.h"

/* False if the path is not one of its own. */
bool rest_serve(Exchange *exchange);
