/* Random bytes, and the ids of API objects: a prefix such as "sbx_" and a UUIDv7. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Id {
    char text[48];
} Id;

void random_bytes(void *bytes, size_t length);
/* Writes 2 * `bytes` lower-case hex digits and a NUL. */
void random_hex(char *text, size_t bytes);
void hex_encode(char *text, const void *bytes, size_t length);

/* Ids from one process sort in the order in which they were made. */
Id id_new(const char *prefix);
bool id_is_valid(const char *text, const char *prefix);
Id id_from(const char *text);
