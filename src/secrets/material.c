#include "secrets/material.h"

#include "base/encoding.h"
#include "base/text.h"
#include "policy/fields.h"
#include "secrets/oauth2.h"
#include "secrets/store.h"
#include "secrets/wipe.h"

#include <ctype.h>
#include <string.h>

int secret_value_check(const char *value, Error *error) {
    if (!value[0] || strlen(value) > SECRET_VALUE_MAX)
        return error_field(error, EINVAL, "value", "value must be from 1 to %zu bytes",
                           SECRET_VALUE_MAX);
    for (; *value; value++)
        if (iscntrl((unsigned char)*value))
            return error_field(error, EINVAL, "value",
                               "value cannot hold a line break or another control character");
    return 0;
}

static void add_mask(json_t *material, const char *text) {
    if (text && text[0])
        json_array_append_new(json_object_get(material, "masks"), json_string(text));
}

/* A stored "Bearer TOKEN" or "user:password" may come back as its second half alone. */
static void add_masks(json_t *material, const Credential *credential, const char *value) {
    add_mask(material, value);
    const char *space = strchr(value, ' ');
    const char *colon = strchr(value, ':');
    if (credential->type == CREDENTIAL_HEADER && space && !strchr(space + 1, ' '))
        add_mask(material, space + 1);
    if (credential->type == CREDENTIAL_BASIC && !credential->username && colon) {
        AUTO_SECRET char *user = xstrndup(value, colon - value);
        add_mask(material, colon[1] ? colon + 1 : user);
    }
}

static int basic_header(const char *username, const char *value, char **ret, Error *error) {
    if (!username && !strchr(value, ':'))
        return error_set(error, EINVAL,
                         "the binding has no username, so the secret must be USER:PASSWORD");
    AUTO_SECRET char *pair = username ? xasprintf("%s:%s", username, value) : xstrdup(value);
    AUTO_SECRET char *encoded = base64_encode(pair, strlen(pair));
    *ret = xasprintf("Basic %s", encoded);
    return 0;
}

static int add_text(json_t *material, const Credential *credential, const json_t *values,
                    Error *error) {
    const char *name = NULL;
    json_t *item = NULL;
    json_object_foreach ((json_t *)values, name, item) {
        TRY(secret_value_check(json_string_value(item), error));
        add_masks(material, credential, json_string_value(item));
    }
    const char *value = credential->secret ? json_get_string(values, credential->secret) : NULL;
    AUTO_SECRET char *text = NULL;
    if (!value)
        text = credential_expand_template(credential, values);
    else if (credential->type == CREDENTIAL_BASIC)
        TRY(basic_header(credential->username, value, &text, error));
    else
        text = xasprintf(credential->type == CREDENTIAL_BEARER ? "Bearer %s" : "%s", value);
    return json_object_set_new(material, "value", json_string(text));
}

static int add_sigv4(json_t *material, const Credential *credential, const char *value,
                     Error *error) {
    AUTO_SECRET char *copy = xstrdup(value);
    AUTO_SECRET_JSON json_t *object = NULL;
    const char *parts[3] = {0};
    static const char *const keys[] = {"AccessKeyId", "SecretAccessKey", "SessionToken"};
    json_parse(value, strlen(value), &object, NULL);
    char *rest = copy;
    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = object ? json_get_string(object, keys[i]) : strsep(&rest, ":");
    bool is_valid = is_word(parts[0], "_-", 128) && parts[1] &&
                    secret_value_check(parts[1], NULL) == 0 &&
                    (!parts[2] || secret_value_check(parts[2], NULL) == 0);
    if (is_valid) {
        add_mask(material, parts[1]);
        add_mask(material, parts[2]);
        json_object_set_new(material, "sigv4",
                            json_pack("{ss ss ss* ss* ss*}", "access_key_id", parts[0],
                                      "secret_access_key", parts[1], "session_token", parts[2],
                                      "region", credential->region, "service",
                                      credential->service));
    }
    explicit_bzero(copy, strlen(value));
    if (!is_valid)
        return error_set(error, EINVAL,
                         "an AWS secret must be KEY_ID:SECRET_KEY[:SESSION_TOKEN], or JSON with "
                         "AccessKeyId and SecretAccessKey");
    return 0;
}

static int add_token(json_t *material, const TokenRequest *request, Error *error) {
    AUTO_SECRET char *token = NULL;
    int64_t ttl_ms = 0;
    TRY(oauth2_token(request, &token, &ttl_ms, error));
    add_mask(material, token);
    if (ttl_ms < json_get_integer(material, "ttl_ms"))
        json_object_set_new(material, "ttl_ms", json_integer(ttl_ms));
    return json_object_set_new(material, "value", json_sprintf("Bearer %s", token));
}

int credential_material(const Credential *credential, const json_t *values, int64_t ttl_ms,
                        const char *owner, const FetchGuard *guard, json_t **ret, Error *error) {
    AUTO_SECRET_JSON json_t *material =
        json_pack("{sI s[]}", "ttl_ms", (json_int_t)ttl_ms, "masks");
    const char *value = credential->secret ? json_get_string(values, credential->secret) : NULL;
    if (credential->type == CREDENTIAL_OAUTH2) {
        const char *subject = credential->oauth2.subject_secret;
        TokenRequest request = {&credential->oauth2, value,
                                subject ? json_get_string(values, subject) : NULL, owner, guard};
        TRY(add_token(material, &request, error));
    } else if (credential->type == CREDENTIAL_AWS_SIGV4 && value) {
        TRY(add_sigv4(material, credential, value, error));
    } else {
        TRY(add_text(material, credential, values, error));
    }
    if (!credential->mask)
        json_array_clear(json_object_get(material, "masks"));
    *ret = TAKE(material);
    return 0;
}
