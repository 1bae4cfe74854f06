/* Strings that hold a secret, and are wiped when they are freed. */
#pragma once

#include "base/json.h"

void secret_free(char *text);
DEFINE_CLEANUP(char, secret_free)
#define AUTO_SECRET CLEANUP(secret_free_at)

/* Wipes every string in a value that nothing else refers to, and releases it. */
void secret_json_free(json_t *value);
DEFINE_CLEANUP(json_t, secret_json_free)
#define AUTO_SECRET_JSON CLEANUP(secret_json_free_at)
