/* Bounded JSON parsing and checked access to fields, on top of jansson. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

#define JSON_DEPTH_MAX 32
#define JSON_CONTAINERS_MAX 30000
#define JSON_VALUES_MAX 200000

/* Parses an object or array. Refuses duplicate keys, "\u0000" and what passes those limits. */
int json_parse(const void *text, size_t length, json_t **ret, Error *error);
/* Compact text, for the caller to free. */
char *json_print(const json_t *value);
/* A string made from any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_lossy_string(const void *bytes, size_t length);

/* Lenient readers: NULL, 0 or false unless the field exists with that type. */
const char *json_get_string(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);

/* Checked readers. An absent or null field gives 0 and leaves *ret alone, a good one gives 1, the
 * wrong type -EDOM and a value out of range -EINVAL. Results are borrowed from `object`. */
int json_field_string(const json_t *object, const char *key, size_t length_max, const char **ret,
                      Error *error);
int json_field_integer(const json_t *object, const char *key, int64_t minimum, int64_t maximum,
                       int64_t *ret, Error *error);
int json_field_bool(const json_t *object, const char *key, bool *ret, Error *error);
int json_field_object(const json_t *object, const char *key, json_t **ret, Error *error);
int json_field_array(const json_t *object, const char *key, size_t count_max, json_t **ret,
                     Error *error);
/* A string such as "30s". */
int json_field_duration(const json_t *object, const char *key, int64_t *ret_ms, Error *error);
int json_field_require(const json_t *object, const char *key, Error *error);
/* Puts "parent." before the field that a failed reader named, and returns `code`. */
int json_field_within(const char *parent, int code, Error *error);

/* An Error as it is sent and stored. Reading trusts nothing, and returns the error's code. */
json_t *error_to_json(const Error *error);
int error_from_json(const json_t *object, Error *ret);

/* An array's strings, borrowed and ending in NULL, in a list for the caller to free. NULL gives
 * NULL. */
const char **json_strings(const json_t *array);
