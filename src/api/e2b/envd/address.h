/* The ways in which a request names a sandbox and one of its ports. */
#pragma once

#include "base/id.h"
#include "http/exchange.h"

/* E2B's guest daemon would listen here. We answer for it on the host. */
#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999

typedef enum AddressForm {
    ADDRESS_HOST,      /* PORT-ID.domain: the sandbox has an origin of its own */
    ADDRESS_USER_INFO, /* PORT-ID.sbx@host, which clients send as Basic credentials */
    ADDRESS_HEADERS,   /* E2b-Sandbox-Id and E2b-Sandbox-Port */
    ADDRESS_PATH,      /* one of the daemon's paths; its token or signature names the sandbox */
} AddressForm;

typedef struct GuestAddress {
    AddressForm form;
    Id sandbox_id; /* empty if the request names none that could exist */
    int port;      /* 0 if it is malformed */
} GuestAddress;

/* These are false unless the request has that form. */
bool guest_address_from_url(Exchange *exchange, GuestAddress *ret);
bool guest_address_from_headers(Exchange *exchange, GuestAddress *ret);
bool guest_address_from_path(Exchange *exchange, GuestAddress *ret);

/* Strings returned are the caller's to free. */

/* What this client is to put after "PORT-ID." to reach a port. */
char *guest_address_domain(Exchange *exchange);
/* `mask` with each "${PORT}" filled in. */
char *guest_address_mask(const char *mask, int port);
/* The user of the request's Basic credentials, or NULL. */
char *basic_user(Exchange *exchange);
