#include "api/native/schema.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *name, *json;
} plain_types[] = {
    {"string", "{\"type\": \"string\"}"},
    {"integer", "{\"type\": \"integer\"}"},
    {"number", "{\"type\": \"number\"}"},
    {"boolean", "{\"type\": \"boolean\"}"},
    {"object", "{\"type\": \"object\"}"},
    {"any", "{}"},
    {"time", "{\"type\": \"string\", \"format\": \"date-time\"}"},
    {"duration", "{\"type\": \"string\", \"pattern\": \"^[0-9.]+[smhd]$\"}"},
    {"base64", "{\"type\": \"string\", \"contentEncoding\": \"base64\"}"},
};

static bool ends_with(const char *type, size_t length, const char *suffix) {
    return length >= strlen(suffix) &&
           strncmp(type + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

bool type_is_optional(const char *type) {
    return ends_with(type, strlen(type), "?");
}

static json_t *schema_for_name(char *name) {
    for (size_t i = 0; i < COUNT(plain_types); i++)
        if (text_equal(name, plain_types[i].name))
            return json_loads(plain_types[i].json, 0, NULL);
    if (isupper((unsigned char)name[0]) && !strchr(name, '|'))
        return json_pack("{s:s+}", "$ref", "#/components/schemas/", name);
    json_t *choices = json_array();
    for (const char *choice; (choice = strsep(&name, "|"));)
        json_array_append_new(choices, json_string(choice));
    return json_pack("{s:s, s:o}", "type", "string", "enum", choices);
}

static json_t *schema_for_prefix(const char *type, size_t length) {
    if (ends_with(type, length, "?"))
        return json_pack("{s:[o, {s:s}]}", "anyOf", schema_for_prefix(type, length - 1), "type",
                         "null");
    if (ends_with(type, length, "[]"))
        return json_pack("{s:s, s:o}", "type", "array", "items",
                         schema_for_prefix(type, length - 2));
    if (ends_with(type, length, "{}"))
        return json_pack("{s:s, s:o}", "type", "object", "additionalProperties",
                         schema_for_prefix(type, length - 2));
    AUTO_FREE char *name = xstrndup(type, length);
    return schema_for_name(name);
}

json_t *schema_for_type(const char *type) {
    return schema_for_prefix(type, strlen(type));
}

json_t *schema_for_fields(const Field *fields) {
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const Field *field = fields; field && field->name; field++) {
        json_t *schema = schema_for_type(field->type);
        if (field->description)
            json_object_set_new(schema, "description", json_string(field->description));
        json_object_set_new(properties, field->name, schema);
        if (!type_is_optional(field->type))
            json_array_append_new(required, json_string(field->name));
    }
    return json_pack("{s:s, s:o, s:o}", "type", "object", "properties", properties, "required",
                     required);
}
