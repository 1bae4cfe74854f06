#include "policy/fields.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool is_among(const char *key, const char *const *words) {
    for (; words && *words; words++)
        if (text_equal(key, *words))
            return true;
    return false;
}

int fields_check(const json_t *object, const char *const *known, const char *const *also,
                 Error *error) {
    if (!json_is_object(object))
        return error_set(error, EDOM, "must be an object");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        if (!is_among(key, known) && !is_among(key, also))
            return error_field(error, EDOM, key, "%.60s is not a known field", key);
    }
    return 0;
}

int field_choice(const json_t *object, const char *key, const char *const *words, int *ret,
                 Error *error) {
    const char *text = NULL;
    int found = json_field_string(object, key, 64, &text, error);
    if (found <= 0)
        return found;
    char choices[128] = "";
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *ret = i;
            return 1;
        }
        size_t used = strlen(choices);
        const char *separator = words[i + 1] ? ", " : " or ";
        snprintf(choices + used, sizeof choices - used, "%s%s", i ? separator : "", words[i]);
    }
    return error_field(error, EINVAL, key, "%s must be %s, not \"%s\"", key, choices, text);
}

int field_each(const json_t *object, const char *key, size_t count_max, ItemReader *read,
               void *context, Error *error) {
    const json_t *list = json_object_get(object, key);
    if (!list || json_is_null(list))
        return 0;
    if (!json_is_array(list))
        return json_field_within(key, read(list, 0, context, error), error);
    if (json_array_size(list) > count_max)
        return error_field(error, EINVAL, key, "%s has more than %zu items", key, count_max);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int result = read(json_array_get(list, i), i, context, error);
        if (result < 0) {
            char item[64];
            snprintf(item, sizeof item, "%s[%zu]", key, i);
            return json_field_within(item, result, error);
        }
    }
    return 0;
}

bool is_word(const char *text, const char *punctuation, size_t length_max) {
    if (!text || !text[0] || strlen(text) > length_max)
        return false;
    for (; *text; text++)
        if ((unsigned char)*text >= 0x80 || !(isalnum(*text) || strchr(punctuation, *text)))
            return false;
    return true;
}

int field_word(const json_t *object, const char *key, const char *punctuation, size_t length_max,
               const char **ret, Error *error) {
    const char *text = NULL;
    int found = json_field_string(object, key, length_max, &text, error);
    if (found <= 0)
        return found;
    if (!is_word(text, punctuation, length_max))
        return error_field(error, EINVAL, key, "%s must be letters, digits and any of %s", key,
                           punctuation);
    *ret = text;
    return 1;
}
