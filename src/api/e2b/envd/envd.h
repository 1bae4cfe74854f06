/* Requests addressed to a sandbox: those for E2B's guest daemon, which are answered here, and those
 * for any other port, which go on to the guest. */
#pragma once

#include "api/e2b/envd/address.h"

/* The SDKs choose their exceptions by these words. */
#define ENVD_SANDBOX_GONE "The sandbox was not found"
#define ENVD_PORT_CLOSED "The sandbox is running but port is not open"

/* E2B's programs expect this account when they name none, whatever the template's default is. */
static inline const char *envd_user(const char *named) {
    return named && named[0] ? named : "user";
}

void envd_serve(Exchange *exchange, const GuestAddress *named);
