/* The certificate that the server makes for itself. It is self-signed and no authority, so a client
 * that trusts it trusts nothing else because of it. */
#pragma once

#include "base/error.h"

/* Leaves the files alone if they are a pair that covers `names` (host names, wildcards and
 * addresses, then NULL) and is not near its end. */
int certificate_ensure(const char *certificate_path, const char *key_path, const char *const *names,
                       Error *error);
