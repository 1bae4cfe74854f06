#include "policy/credential.h"

#include "base/text.h"
#include "policy/fields.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define SECRET_PUNCTUATION "_.-"
#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"
#define SECRETS_MAX 8
#define VARIABLES_MAX 8

bool secret_name_is_valid(const char *name) {
    return name && is_word(name, SECRET_PUNCTUATION, SECRET_NAME_MAX) && name[0] != '.';
}

static int need_secret(Credential *credential, const char *key, const char *name, Error *error) {
    if (!secret_name_is_valid(name))
        return error_field(error, EINVAL, key,
                           "%s must name a secret, in up to %d letters, digits and any of %s", key,
                           SECRET_NAME_MAX, SECRET_PUNCTUATION);
    if (json_array_size(credential->secrets) == SECRETS_MAX)
        return error_field(error, EINVAL, key, "%s names more than %d secrets", key, SECRETS_MAX);
    return json_array_append_new(credential->secrets, json_string(name));
}

/* A string that may end up in a header or a form. */
static int field_line(const json_t *entry, const char *key, const char **ret, Error *error) {
    TRY(json_field_string(entry, key, CREDENTIAL_TEMPLATE_MAX, ret, error));
    for (const char *at = *ret; at && *at; at++)
        if (iscntrl((unsigned char)*at))
            return error_field(error, EINVAL, key, "%s has a control character", key);
    return 0;
}

static int field_required_line(const json_t *entry, const char *key, const char **ret,
                               Error *error) {
    TRY(json_field_require(entry, key, error));
    return field_line(entry, key, ret, error);
}

static bool header_is_bindable(const char *name) {
    static const char *const refused[] = {"host",
                                          "content-length",
                                          "transfer-encoding",
                                          "connection",
                                          "keep-alive",
                                          "te",
                                          "trailer",
                                          "upgrade",
                                          "expect",
                                          "space-credential",
                                          "accept-encoding",
                                          "range",
                                          "x-http-method-override",
                                          "x-http-method",
                                          "x-method-override"};
    for (size_t i = 0; i < COUNT(refused); i++)
        if (text_equal(name, refused[i]))
            return false;
    return !text_after(name, "proxy-") && !text_after(name, "x-space-");
}

static int read_template(const json_t *entry, Credential *credential, Error *error) {
    TRY(field_line(entry, "template", &credential->template, error));
    if (!credential->template)
        return json_field_require(entry, "secret", error);
    if (credential->secret)
        return error_field(error, EINVAL, "template", "template and secret exclude each other");
    for (const char *at = strstr(credential->template, "${"); at; at = strstr(at + 2, "${")) {
        const char *end = strchr(at, '}');
        AUTO_FREE char *name = end ? xstrndup(at + 2, end - at - 2) : NULL;
        TRY(need_secret(credential, "template", name, error));
    }
    if (json_array_size(credential->secrets) == 0)
        return error_field(error, EINVAL, "template", "template must name a secret, as ${NAME}");
    return 0;
}

static int read_header(const json_t *entry, Credential *credential, Error *error) {
    const char *name = NULL;
    TRY(json_field_require(entry, "header", error));
    TRY(field_word(entry, "header", TOKEN_PUNCTUATION, sizeof credential->field - 1, &name, error));
    TEXT_COPY(credential->field, name);
    for (char *at = credential->field; *at; at++)
        *at = (char)tolower(*at);
    if (!header_is_bindable(credential->field))
        return error_field(error, EINVAL, "header", "header cannot be %s", name);
    return read_template(entry, credential, error);
}

static int read_basic(const json_t *entry, Credential *credential, Error *error) {
    TRY(field_line(entry, "username", &credential->username, error));
    if (credential->username && strchr(credential->username, ':'))
        return error_field(error, EINVAL, "username", "username cannot hold a colon");
    return 0;
}

static int read_query(const json_t *entry, Credential *credential, Error *error) {
    const char *name = NULL;
    TRY(json_field_require(entry, "parameter", error));
    TRY(field_word(entry, "parameter", "_.-~", sizeof credential->field - 1, &name, error));
    TEXT_COPY(credential->field, name);
    credential->kind = BINDING_QUERY;
    return 0;
}

static int check_token_url(const Credential *credential, Error *error) {
    const char *url = credential->oauth2.token_url;
    const char *rest = text_after(url, "https://");
    if (!rest && credential->allow_plain_http)
        rest = text_after(url, "http://");
    HostPort authority;
    if (!rest || strpbrk(rest, " #\\") || !host_port_parse(rest, strcspn(rest, "/?"), &authority))
        return error_field(error, EINVAL, "token_url",
                           "token_url must be an https URL, with no user name or fragment");
    return 0;
}

static int read_oauth2(const json_t *entry, Credential *credential, Error *error) {
    static const char *const methods[] = {"basic", "body", NULL};
    Oauth2Spec *spec = &credential->oauth2;
    TRY(field_required_line(entry, "token_url", &spec->token_url, error));
    TRY(check_token_url(credential, error));
    TRY(field_line(entry, "client_id", &spec->client_id, error));
    TRY(field_line(entry, "scope", &spec->scope, error));
    TRY(field_line(entry, "audience", &spec->audience, error));
    TRY(field_line(entry, "resource", &spec->resource, error));
    TRY(field_line(entry, "subject_secret", &spec->subject_secret, error));
    TRY(field_line(entry, "subject_token_type", &spec->subject_token_type, error));
    int in_body = 0;
    TRY(field_choice(entry, "client_authentication", methods, &in_body, error));
    spec->secret_in_body = in_body;
    if (credential->secret)
        TRY(json_field_require(entry, "client_id", error));
    if (spec->subject_secret)
        return need_secret(credential, "subject_secret", spec->subject_secret, error);
    return json_field_require(entry, "secret", error);
}

static int read_sigv4(const json_t *entry, Credential *credential, Error *error) {
    TRY(field_word(entry, "region", "-", 39, &credential->region, error));
    TRY(field_word(entry, "service", "-", 39, &credential->service, error));
    credential->kind = BINDING_SIGV4;
    if (!json_object_get(entry, "env")) {
        json_array_append_new(credential->variables, json_string("AWS_ACCESS_KEY_ID"));
        json_array_append_new(credential->variables, json_string("AWS_SECRET_ACCESS_KEY"));
    }
    return 0;
}

static int read_variable(const json_t *item, UNUSED size_t index, void *variables, Error *error) {
    const char *name = json_string_value(item);
    if (!is_word(name, "_", 128) || isdigit(name[0]))
        return error_set(error, EINVAL, "must be the name of an environment variable");
    return json_array_append_new(variables, json_string(name));
}

#define COMMON_KEYS "type", "secret", "env", "allow_plain_http", "mask"
static const char *const type_names[] = {"bearer", "header",    "basic", "query",
                                         "oauth2", "aws_sigv4", NULL};
static const struct {
    int (*read)(const json_t *entry, Credential *credential, Error *error);
    const char *keys[14];
} types[] = {
    [CREDENTIAL_BEARER] = {NULL, {COMMON_KEYS}},
    [CREDENTIAL_HEADER] = {read_header, {COMMON_KEYS, "header", "template"}},
    [CREDENTIAL_BASIC] = {read_basic, {COMMON_KEYS, "username"}},
    [CREDENTIAL_QUERY] = {read_query, {COMMON_KEYS, "parameter"}},
    [CREDENTIAL_OAUTH2] = {read_oauth2,
                           {COMMON_KEYS, "token_url", "client_id", "client_authentication", "scope",
                            "audience", "resource", "subject_secret", "subject_token_type"}},
    [CREDENTIAL_AWS_SIGV4] = {read_sigv4, {COMMON_KEYS, "region", "service"}},
};

int credential_parse(const json_t *entry, Credential *credential, Error *error) {
    if (!json_is_object(entry))
        return error_set(error, EDOM, "must be an object with a secret and a host");
    int type = json_object_get(entry, "header")      ? CREDENTIAL_HEADER
               : json_object_get(entry, "username")  ? CREDENTIAL_BASIC
               : json_object_get(entry, "parameter") ? CREDENTIAL_QUERY
               : json_object_get(entry, "token_url") ? CREDENTIAL_OAUTH2
                                                     : CREDENTIAL_BEARER;
    TRY(field_choice(entry, "type", type_names, &type, error));
    credential->type = type;
    credential->mask = true;
    credential->secrets = json_array();
    credential->variables = json_array();
    TEXT_COPY(credential->field, "authorization");

    credential->rule.allows = true;
    TRY(rule_parse(entry, types[type].keys, &credential->rule, error));
    const Destination *destination = &credential->rule.destination;
    if (!destination_is_named(destination) ||
        (destination->kind == DESTINATION_WILDCARD && !strchr(destination->name.text, '.')))
        return error_field(error, EINVAL, "host",
                           "host must be a name, or a wildcard such as *.example.com");
    TRY(json_field_bool(entry, "allow_plain_http", &credential->allow_plain_http, error));
    TRY(json_field_bool(entry, "mask", &credential->mask, error));
    TRY(field_each(entry, "env", VARIABLES_MAX, read_variable, credential->variables, error));
    if (type != CREDENTIAL_HEADER && type != CREDENTIAL_OAUTH2)
        TRY(json_field_require(entry, "secret", error));
    TRY(field_line(entry, "secret", &credential->secret, error));
    if (credential->secret)
        TRY(need_secret(credential, "secret", credential->secret, error));
    return types[type].read ? types[type].read(entry, credential, error) : 0;
}

void credential_done(Credential *credential) {
    rule_done(&credential->rule);
    json_decref(credential->secrets);
    json_decref(credential->variables);
}

char *credential_expand_template(const Credential *credential, const json_t *values) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    const char *rest = credential->template;
    for (size_t i = 0; i < json_array_size(credential->secrets); i++) {
        const char *name = json_string_value(json_array_get(credential->secrets, i));
        const char *start = strstr(rest, "${");
        fprintf(stream, "%.*s%s", (int)(start - rest), rest, json_get_string(values, name));
        rest = start + strlen(name) + 3;
    }
    fputs(rest, stream);
    fclose(stream);
    return text;
}
