/* The listener's certificate: the one that AIRLOCK_TLS_CERTIFICATE and AIRLOCK_TLS_KEY name, or one
 * made here. Changed files take effect with the next handshake. */
#pragma once

#include "base/error.h"

#include <openssl/types.h>

/* `listen_host` is among the names of a certificate made here. */
int api_tls_start(const char *data_dir, const char *listen_host, Error *error);
void api_tls_stop(void);
SSL *api_tls_new_session(void *unused);
