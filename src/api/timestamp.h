#pragma once

#include <stdbool.h>
#include <stdint.h>

/* RFC 3339, with any fraction and zone. */
bool timestamp_parse(const char *text, int64_t *ret_unix_ms);
