#include "api/native/command_spec.h"

#define TERMINAL_SIDE_MAX 65535

static int read_side(const json_t *size, const char *key, int *ret, Error *error) {
    int64_t side = 0;
    TRY(json_field_require(size, key, error));
    TRY(json_field_integer(size, key, 1, TERMINAL_SIDE_MAX, &side, error));
    *ret = (int)side;
    return 0;
}

int terminal_size_read(const json_t *size, int *ret_columns, int *ret_rows, Error *error) {
    TRY(read_side(size, "cols", ret_columns, error));
    return read_side(size, "rows", ret_rows, error);
}

int command_spec_read(const json_t *body, ProcessSpec *spec, Error *error) {
    json_t *size = NULL;
    TRY(json_field_require(body, "command", error));
    TRY(json_field_array(body, "command", PROCESS_ARGUMENTS_MAX, &spec->argv, error));
    TRY(json_field_object(body, "env", &spec->environment, error));
    TRY(json_field_string(body, "cwd", SIZE_MAX, &spec->cwd, error));
    TRY(json_field_string(body, "user", SIZE_MAX, &spec->user, error));
    TRY(json_field_bool(body, "stdin", &spec->open_stdin, error));
    TRY(json_field_duration(body, "timeout", &spec->timeout_ms, error));
    TRY(json_field_object(body, "pty", &size, error));
    if (size)
        TRY(json_field_within("pty", terminal_size_read(size, &spec->columns, &spec->rows, error),
                              error));
    return process_spec_check(spec, error);
}

json_t *command_spec_copy(const json_t *body) {
    static const char *const keys[] = {"command", "env", "cwd", "user", "stdin", "timeout", "pty"};
    json_t *copy = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *value = json_object_get(body, keys[i]);
        if (value && !json_is_null(value))
            json_object_set(copy, keys[i], value);
    }
    return copy;
}
