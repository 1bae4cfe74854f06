/* What the gateway itself says on a connection that it does not pass on. */
#pragma once

#include "gateway/refusal.h"

/* As much as the protocol has room for: a response, an alert or a reset. */
void reply_with_refusal(int fd, Protocol protocol, const Refusal *refusal);
/* The page at the gateway's own address, which lists the latest refusals. */
void reply_with_refusals(int fd);
