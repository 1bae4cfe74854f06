#include "cli/policy_file.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/output.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

#define FILE_SIZE_MAX MIB
#define DEPTH_MAX 10
#define AUTO_EVENT CLEANUP(yaml_event_delete) yaml_event_t

/* Causes that an editor does not show, or that libyaml's own words do not name. */
static const char *hint_for(const yaml_parser_t *parser) {
    const char *text = (const char *)parser->input.string.start;
    if (strstr(text, "\xc2\xa0"))
        return "; the file has a non-breaking space";
    if (strstr(text, "```"))
        return "; remove the ``` lines";
    if (strstr(text, "\n\t") && !strchr(text, '{'))
        return "; indent with spaces, not tabs";
    return strstr(text, "// ") ? "; comments start with #" : "";
}

static int next_event(yaml_parser_t *parser, yaml_event_t *event, Error *error) {
    bool parsed = yaml_parser_parse(parser, event);
    if (parsed && event->type != YAML_ALIAS_EVENT)
        return 0;
    if (parsed || (parser->context && strstr(parser->context, "alias")))
        return error_set(error, EINVAL,
                         "line %zu: put quotes around a value that starts with *, as in "
                         "\"*.example.com\"",
                         (parsed ? event->start_mark : parser->context_mark).line + 1);
    if (parser->error == YAML_READER_ERROR)
        return error_set(error, EINVAL, "byte %zu: %s; save the file as UTF-8",
                         parser->problem_offset, parser->problem);
    return error_set(error, EINVAL, "line %zu, column %zu: %s%s", parser->problem_mark.line + 1,
                     parser->problem_mark.column + 1, parser->problem, hint_for(parser));
}

static bool is_one_of(const char *text, const char *words) {
    AUTO_FREE char *wanted = xasprintf(" %s ", text);
    return !strchr(text, ' ') && strcasestr(words, wanted);
}

/* The key picks the type, so that a client id of 007 or a host called "no" stays text. */
static json_t *scalar_value(const yaml_event_t *event, const char *key) {
    const char *text = (const char *)event->data.scalar.value;
    bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    int64_t number = 0;
    if (is_plain && (!text[0] || is_one_of(text, " ~ null ")))
        return json_null();
    if (is_one_of(key, " port ports ") && text_to_integer(text, 0, INT32_MAX, &number))
        return json_integer(number);
    if (is_one_of(key, " default mask allow_plain_http ") &&
        is_one_of(text, " true yes on false no off "))
        return json_boolean(is_one_of(text, " true yes on "));
    if (text_equal(key, "tls_interception") && is_one_of(text, " true yes false no "))
        return json_string(is_one_of(text, " true yes ") ? "on" : "off");
    return json_string(text);
}

static int read_value(yaml_parser_t *parser, const yaml_event_t *start, const char *key, int depth,
                      json_t **ret, Error *error);

static int read_pair(yaml_parser_t *parser, const yaml_event_t *name, int depth, json_t *object,
                     Error *error) {
    size_t line = name->start_mark.line + 1;
    if (name->type != YAML_SCALAR_EVENT)
        return error_set(error, EINVAL, "line %zu: a key must be a word", line);
    AUTO_FREE char *key = xstrdup((const char *)name->data.scalar.value);
    for (char *at = key; *at; at++)
        *at = (char)(*at == '-' ? '_' : tolower((unsigned char)*at));
    if (json_object_get(object, key))
        return error_set(error, EINVAL, "line %zu: %s is there twice", line, key);
    AUTO_EVENT event = {0};
    json_t *value = NULL;
    TRY(next_event(parser, &event, error));
    TRY(read_value(parser, &event, key, depth, &value, error));
    return json_object_set_new(object, key, value);
}

static int read_value(yaml_parser_t *parser, const yaml_event_t *start, const char *key, int depth,
                      json_t **ret, Error *error) {
    size_t line = start->start_mark.line + 1;
    if (start->type == YAML_SCALAR_EVENT) {
        if (memchr(start->data.scalar.value, '\0', start->data.scalar.length))
            return error_set(error, EINVAL, "line %zu: a value holds a NUL", line);
        *ret = scalar_value(start, key);
        return 0;
    }
    if (depth == DEPTH_MAX)
        return error_set(error, EINVAL, "line %zu: nested more than %d deep", line, DEPTH_MAX);
    json_auto_t *whole = start->type == YAML_MAPPING_START_EVENT ? json_object() : json_array();
    for (;;) {
        AUTO_EVENT event = {0};
        json_t *item = NULL;
        TRY(next_event(parser, &event, error));
        if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT)
            break;
        if (json_is_object(whole)) {
            TRY(read_pair(parser, &event, depth + 1, whole, error));
        } else {
            TRY(read_value(parser, &event, key, depth + 1, &item, error));
            json_array_append_new(whole, item);
        }
    }
    *ret = TAKE(whole);
    return 0;
}

static int parse(const char *text, size_t length, json_t **ret, Error *error) {
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    json_auto_t *document = NULL;
    for (bool is_inside = false;;) {
        AUTO_EVENT event = {0};
        json_auto_t *value = NULL;
        TRY(next_event(&parser, &event, error));
        if (event.type == YAML_STREAM_END_EVENT)
            break;
        if (is_inside)
            TRY(read_value(&parser, &event, "", 0, &value, error));
        is_inside = event.type == YAML_DOCUMENT_START_EVENT;
        if (!value || json_is_null(value))
            continue;
        if (document)
            return error_set(error, EINVAL, "line %zu: a second document starts here",
                             event.start_mark.line + 1);
        document = TAKE(value);
    }
    if (!json_is_object(document))
        return error_set(error, EINVAL, "it holds no policy, which is a mapping of keys to values");
    *ret = TAKE(document);
    return 0;
}

/* libyaml refuses the surrogate pairs that JSON tools write, so JSON is printed again first. */
static int parse_either(const char *text, size_t length, json_t **ret, Error *error) {
    size_t start = text_after(text, "\xef\xbb\xbf") ? 3 : 0;
    json_auto_t *json = NULL;
    json_parse(text + start, length - start, &json, NULL);
    AUTO_FREE char *printed = json ? json_dumps(json, JSON_INDENT(1)) : NULL;
    return printed ? parse(printed, strlen(printed), ret, error) : parse(text, length, ret, error);
}

int policy_file_read(const char *path, DocumentKind kind, json_t **ret, Error *error) {
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    bool is_stdin = text_equal(path, "-");
    TRY(file_read(is_stdin ? "/dev/stdin" : path, FILE_SIZE_MAX, &text, &length, error));
    json_auto_t *document = NULL;
    int result = parse_either(text, length, &document, error);
    if (result == 0 && kind == DOCUMENT_SANDBOX && !json_get_string(document, "tls_interception"))
        json_object_set_new(document, "tls_interception", json_string("on"));
    if (result == 0 && kind == DOCUMENT_SANDBOX && !json_object_get(document, "egress"))
        json_object_set_new(document, "egress", json_object());
    if (result == 0)
        result = document_check(document, kind, error);
    if (result < 0)
        return error_wrap(error, result, "%s", is_stdin ? "standard input" : path);
    *ret = TAKE(document);
    return 0;
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, bool is_string) {
    bool needs_quotes = is_string && (!text[0] || is_one_of(text, " ~ null on off "));
    yaml_event_t event;
    yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                 needs_quotes ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                              : YAML_ANY_SCALAR_STYLE);
    yaml_emitter_emit(emitter, &event);
}

static void emit(yaml_emitter_t *emitter, json_t *value, const char *key) {
    yaml_event_t event;
    if (json_is_object(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            emit_scalar(emitter, json_object_iter_key(at), true);
            emit(emitter, json_object_iter_value(at), json_object_iter_key(at));
        }
        yaml_mapping_end_event_initialize(&event);
    } else if (json_is_array(value)) {
        bool is_short = is_one_of(key, " methods ports env profiles ");
        yaml_sequence_start_event_initialize(
            &event, NULL, NULL, 1, is_short ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; i < json_array_size(value); i++)
            emit(emitter, json_array_get(value, i), key);
        yaml_sequence_end_event_initialize(&event);
    } else {
        AUTO_FREE char *printed = json_print(value);
        const char *text = json_string_value(value);
        emit_scalar(emitter, text ? text : printed, text != NULL);
        return;
    }
    yaml_emitter_emit(emitter, &event);
}

void policy_file_print(const json_t *document, bool as_json) {
    if (as_json) {
        print_json(document);
        return;
    }
    CLEANUP(yaml_emitter_delete) yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_width(&emitter, -1);
    yaml_event_t event;
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1);
    yaml_emitter_emit(&emitter, &event);
    emit(&emitter, (json_t *)document, "");
    yaml_document_end_event_initialize(&event, 1);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_flush(&emitter);
}
