/* The authorities that upstream certificates may come from. The node packs them once into memory
 * that all its gateways share, and a gateway parses only those that it meets. */
#pragma once

#include "base/error.h"

#include <openssl/types.h>

/* The host's authorities, and those in the PEM file `extra`, which may be NULL. Returns a sealed
 * descriptor. Blocks. */
int trust_pack(const char *extra, Error *error);
/* Once per process. */
X509_STORE *trust_open(int fd);
