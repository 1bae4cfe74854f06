/* Requests addressed to a sandbox: those for E2B's guest daemon, which are answered here, and those
 * for any other port, which go on to the guest. */
#pragma once

#include "api/e2b/envd/address.h"

/* The SDKs choose their exceptions by these words. */
#define ENVD_SANDBOX_GONE "The sandbox was not found"
#define ENVD_PORT_CLOSED "The sandbox is running but port is not open"

void envd_serve(Exchange *exchange, const GuestAddress *named);
