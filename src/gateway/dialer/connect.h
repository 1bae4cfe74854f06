/* Turns a gateway's request into a connection, if the policy allows it. */
#pragma once

#include "gateway/dialer/protocol.h"

/* Returns the socket. `*policy` is read afresh after each wait. `proxy` may be NULL. */
int connect_checked(Policy *const *policy, const json_t *proxy, const DialRequest *request,
                    DialReply *reply);
