/* Percent-encoding, as forms, signatures and masks need it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Encodes all but RFC 3986's unreserved characters and those in `kept`. For the caller to free. */
char *percent_encode(const char *text, size_t length, const char *kept);
