/* TLS on both sides of an intercepted connection. Nothing is set up until it is first needed. */
#pragma once

#include "base/error.h"

#include <openssl/types.h>

/* Poses as `host` to the guest, with this gateway's own key. Waits if control must first sign a
 * certificate. */
int tls_toward_guest(const char *host, SSL **ret, Error *error);
/* Accepts only a trusted certificate for `host`, a name or an address. */
SSL *tls_toward_upstream(const char *host, bool offer_http1, bool offer_http2);
/* Whether the handshake agreed on a version of HTTP. */
bool tls_agreed_on_http(const SSL *ssl);
