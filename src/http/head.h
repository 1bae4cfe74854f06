/* The head of a request or response, the same for every version of HTTP. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

#define HTTP_LENGTH_UNKNOWN (-1)

typedef struct HttpField {
    const char *name; /* in the case in which it came */
    const char *value;
} HttpField;

/* An ordered list that owns its strings. Zero is an empty one. Names match in any case. */
typedef struct HttpFields {
    HttpField *items;
    size_t count;
    size_t capacity;
    struct HttpTextBlock *text;
} HttpFields;

/* The first value, or NULL. */
const char *http_fields_get(const HttpFields *fields, const char *name);
size_t http_fields_count(const HttpFields *fields, const char *name);
/* Copies both. Adds nothing and returns false unless the name is a token and the value is free of
 * control characters, so no text can add a line to a message. */
bool http_fields_add(HttpFields *fields, const char *name, const char *value);
bool http_fields_set(HttpFields *fields, const char *name, const char *value);
/* `others` may be NULL. */
void http_fields_add_all(HttpFields *fields, const HttpFields *others);
void http_fields_remove(HttpFields *fields, const char *name);
/* A copy of `text` that lives as long as the fields do. */
char *http_fields_keep(HttpFields *fields, const char *text, size_t length);
void http_fields_clear(HttpFields *fields);

/* Whatever describes one hop is a member here and never one of `fields`: Host, Content-Length,
 * Transfer-Encoding, Connection and the fields that it names, Keep-Alive, Proxy-Connection, TE,
 * Upgrade, HTTP2-Settings and Expect. They are taken out on receipt and ignored in `fields` on
 * sending, so a proxy may pass a head on as it is. */
typedef struct HttpHead {
    const char *method;
    const char *target;    /* "/path?query" as it came, or "*"; for CONNECT, the authority */
    const char *authority; /* Host, :authority and an absolute target, which must agree; or "" */
    const char *scheme;    /* from :scheme or an absolute target, else NULL */
    int status;
    int version;            /* of a received head: 10, 11 or 20 */
    int64_t content_length; /* or HTTP_LENGTH_UNKNOWN */
    bool has_body;          /* false: the message ends with its head */
    bool expects_continue;  /* never sent on */
    bool accepts_trailers;  /* TE: trailers */
    const char *upgrade;    /* HTTP/1.1: the protocol asked for, or granted by a 101; else NULL */
    HttpFields fields;
} HttpHead;

/* Whether the comma-separated `list`, which may be NULL, has `token` in any case. */
bool http_list_contains(const char *list, const char *token);
bool http_is_token(const char *text, size_t length);
const char *http_status_text(int status);
