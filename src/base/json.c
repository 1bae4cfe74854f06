#include "base/json.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Jansson recurses 2,048 deep, more than a task's stack holds, and takes 200 bytes for each "{}".
 * So count before it runs. */
static int check_structure(const char *text, size_t length, Error *error) {
    int depth = 0, containers = 0, values = 0;
    bool in_string = false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (in_string) {
            i += c == '\\';
            in_string = c != '"';
            continue;
        }
        bool opens = c == '[' || c == '{';
        in_string = c == '"';
        depth += opens - (c == ']' || c == '}');
        containers += opens;
        values += c == ',';
        if (depth > JSON_DEPTH_MAX)
            return error_set(error, EINVAL, "invalid JSON: nested more than %d deep",
                             JSON_DEPTH_MAX);
        if (containers > JSON_CONTAINERS_MAX || values >= JSON_VALUES_MAX)
            return error_set(error, EINVAL,
                             "invalid JSON: more than %d values, or %d objects and arrays",
                             JSON_VALUES_MAX, JSON_CONTAINERS_MAX);
    }
    return 0;
}

int json_parse(const void *text, size_t length, json_t **ret, Error *error) {
    if (length == 0)
        return error_set(error, EINVAL, "invalid JSON: the text is empty");
    TRY(check_structure(text, length, error));
    json_error_t failure;
    json_t *value = json_loadb(text, length, JSON_REJECT_DUPLICATES, &failure);
    if (!value) {
        /* Jansson quotes the input after " near ", and the input may be a secret. */
        char *quote = strstr(failure.text, " near '");
        if (quote)
            *quote = '\0';
        bool nul = json_error_code(&failure) == json_error_null_character;
        return error_set(error, EINVAL, "invalid JSON at line %d, column %d: %s", failure.line,
                         failure.column, nul ? "a string holds \\u0000" : failure.text);
    }
    *ret = value;
    return 0;
}

char *json_print(const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return text ? text : xstrdup("null");
}

json_t *json_lossy_string(const void *bytes, size_t length) {
    static const char replacement[] = {'\xef', '\xbf', '\xbd'};
    AUTO_FREE char *clean = xrealloc(NULL, length * sizeof replacement);
    size_t used = 0;
    for (const char *at = bytes; length > 0;) {
        size_t valid = utf8_character_length(at, length);
        size_t size = valid ? valid : sizeof replacement;
        memcpy(clean + used, valid ? at : replacement, size);
        used += size;
        at += valid ? valid : 1;
        length -= valid ? valid : 1;
    }
    return json_stringn_nocheck(clean, used);
}

const char *json_get_string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

int64_t json_get_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

static int find_field(const json_t *object, const char *key, json_type type, const char *type_name,
                      json_t **ret, Error *error) {
    json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value))
        return 0;
    if (json_typeof(value) != type && !(type == JSON_TRUE && json_is_false(value)))
        return error_field(error, EDOM, key, "%s must be %s", key, type_name);
    *ret = value;
    return 1;
}

int json_field_string(const json_t *object, const char *key, size_t length_max, const char **ret,
                      Error *error) {
    json_t *value = NULL;
    int found = find_field(object, key, JSON_STRING, "a string", &value, error);
    if (found <= 0)
        return found;
    if (json_string_length(value) > length_max)
        return error_field(error, EINVAL, key, "%s is longer than %zu bytes", key, length_max);
    *ret = json_string_value(value);
    return 1;
}

int json_field_integer(const json_t *object, const char *key, int64_t minimum, int64_t maximum,
                       int64_t *ret, Error *error) {
    json_t *value = NULL;
    int found = find_field(object, key, JSON_INTEGER, "an integer", &value, error);
    if (found <= 0)
        return found;
    int64_t number = json_integer_value(value);
    if (number < minimum || number > maximum)
        return error_field(error, EINVAL, key, "%s must be from %" PRId64 " to %" PRId64, key,
                           minimum, maximum);
    *ret = number;
    return 1;
}

int json_field_bool(const json_t *object, const char *key, bool *ret, Error *error) {
    json_t *value = NULL;
    int found = find_field(object, key, JSON_TRUE, "true or false", &value, error);
    if (found > 0)
        *ret = json_is_true(value);
    return found;
}

int json_field_object(const json_t *object, const char *key, json_t **ret, Error *error) {
    return find_field(object, key, JSON_OBJECT, "an object", ret, error);
}

int json_field_array(const json_t *object, const char *key, size_t count_max, json_t **ret,
                     Error *error) {
    json_t *value = NULL;
    int found = find_field(object, key, JSON_ARRAY, "an array", &value, error);
    if (found <= 0)
        return found;
    if (json_array_size(value) > count_max)
        return error_field(error, EINVAL, key, "%s has more than %zu items", key, count_max);
    *ret = value;
    return 1;
}

int json_field_duration(const json_t *object, const char *key, int64_t *ret_ms, Error *error) {
    json_t *value = NULL;
    int found = find_field(object, key, JSON_STRING, "a string such as \"30s\"", &value, error);
    if (found > 0 && !duration_parse(json_string_value(value), ret_ms))
        return error_field(error, EINVAL, key,
                           "%s must be a positive number and one of s, m, h or d, such as \"30s\", "
                           "of 3650d at most",
                           key);
    return found;
}

int json_field_require(const json_t *object, const char *key, Error *error) {
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value) ? 0 : error_field(error, EDOM, key, "%s is required", key);
}

int json_field_within(const char *parent, int code, Error *error) {
    if (code >= 0 || !error)
        return code;
    char path[sizeof error->field];
    snprintf(path, sizeof path, "%s%s%s", parent, error->field[0] ? "." : "", error->field);
    bool leads = error->field[0] && text_after(error->message, error->field);
    return error_field(error, -code, path, "%s%s%s", parent, leads ? "." : ": ", error->message);
}

json_t *error_to_json(const Error *error) {
    return json_pack("{si ss ss ss}", "errno", -error->code, "message", error->message, "field",
                     error->field, "reason", error->reason);
}

int error_from_json(const json_t *object, Error *ret) {
    int64_t number = json_get_integer(object, "errno");
    const char *message = json_get_string(object, "message");
    int result = error_field(ret, number > 0 && number <= EHWPOISON ? (int)number : EPROTO,
                             json_get_string(object, "field"), "%s", message ? message : "failed");
    error_set_reason(ret, json_get_string(object, "reason"));
    return result;
}

const char **json_strings(const json_t *array) {
    const char **strings = array ? xcalloc(json_array_size(array) + 1, sizeof *strings) : NULL;
    for (size_t i = 0; strings && i < json_array_size(array); i++)
        strings[i] = json_string_value(json_array_get(array, i));
    return strings;
}
