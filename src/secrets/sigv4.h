/* AWS Signature Version 4, in the Authorization header. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct Sigv4Key {
    const char *access_key_id;
    const char *secret_access_key;
    const char *session_token; /* or NULL */
    const char *region;
    const char *service;
} Sigv4Key;

typedef struct Sigv4Header {
    const char *name;
    const char *value;
} Sigv4Header;

typedef struct Sigv4Request {
    const char *method;
    const char *target; /* path and query, as sent */
    /* The request's headers, Host among them, in any order and case. Those signed are Host,
     * Content-Type, Content-MD5 and X-Amz-*, but for X-Amz-Date and X-Amz-Security-Token. */
    const Sigv4Header *headers;
    size_t header_count;
    /* The body's SHA-256 in hex. For S3 it is X-Amz-Content-Sha256, such as "UNSIGNED-PAYLOAD". */
    const char *payload_hash;
    int64_t unix_ms;
} Sigv4Request;

/* Send X-Amz-Date: `date`, Authorization: `authorization` and, if the key has a session token,
 * X-Amz-Security-Token, each in place of any that the request had. */
typedef struct Sigv4Signature {
    char date[17];
    char *authorization; /* for the caller to free */
} Sigv4Signature;

int sigv4_sign(const Sigv4Key *key, const Sigv4Request *request, Sigv4Signature *ret, Error *error);

typedef struct Sigv4Scope {
    char region[40];
    char service[40];
} Sigv4Scope;
/* Reads the region and service from the Authorization header that an SDK made with placeholder
 * keys, for a binding that names neither. */
bool sigv4_scope_parse(const char *authorization, Sigv4Scope *ret);
