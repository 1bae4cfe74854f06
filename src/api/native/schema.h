/* The shapes of requests and replies, for the OpenAPI document. */
#pragma once

#include "base/json.h"

/* A type is one of
 *   string integer number boolean time duration base64 object any
 *   a schema's name, such as Sandbox
 *   a choice of strings, such as running|failed
 * followed by any of [] (an array of it) and {} (a map to it), and last by ? if it may be absent or
 * null. */
typedef struct Field {
    const char *name;
    const char *type;
    const char *description; /* may be NULL */
} Field;

typedef struct Schema {
    const char *name;
    const Field *fields;
} Schema;

/* FIELDS({"path", "string", "Where it is."}, {"depth", "integer?", NULL}) */
#define FIELDS(...) ((const Field[]){__VA_ARGS__, {0}})

/* As JSON Schema. */
json_t *schema_for_type(const char *type);
json_t *schema_for_fields(const Field *fields);
bool type_is_optional(const char *type);
