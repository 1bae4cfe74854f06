/* Strict readers for the objects in a policy document. */
#pragma once

#include "base/json.h"

/* Refuses anything but an object with only these keys. `known` ends in NULL; `also` may be NULL. */
int fields_check(const json_t *object, const char *const *known, const char *const *also,
                 Error *error);
/* One of `words`, which ends in NULL, in any letter case. Returns as json_field_string does. */
int field_choice(const json_t *object, const char *key, const char *const *words, int *ret,
                 Error *error);

/* Calls `read` on each item of a list, and names the item in an error. A single value stands for a
 * list of one. */
typedef int ItemReader(const json_t *item, size_t index, void *context, Error *error);
int field_each(const json_t *object, const char *key, size_t count_max, ItemReader *read,
               void *context, Error *error);

/* One or more ASCII letters, digits and characters of `punctuation`. */
bool is_word(const char *text, const char *punctuation, size_t length_max);
/* As json_field_string, for such a word. */
int field_word(const json_t *object, const char *key, const char *punctuation, size_t length_max,
               const char **ret, Error *error);
