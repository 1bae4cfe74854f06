/* What the responses of the control API and the guest daemon have in common. */
#pragma once

#include "http/exchange.h"

/* {"code": STATUS, "message"}, with the status that the error's errno stands for. */
void e2b_reply_error(Exchange *exchange, const Error *error);

/* Lets pages of any origin read the response, as the JavaScript SDK and signed URLs need. No cookie
 * authorises anything here, so a page gains only what its keys give it. Returns true if the request
 * was a preflight, which this answers. */
bool e2b_admit_browser(Exchange *exchange);
