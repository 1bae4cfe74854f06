/* Control's own HTTP requests, to stores and token endpoints. No redirect is followed. */
#pragma once

#include "policy/policy.h"

#define FETCH_TIMEOUT_MS 8000
#define FETCH_REPLY_MAX (256 * KIB)

typedef struct Fetch {
    const char *url;
    const json_t *headers; /* name -> value */
    const char *body;      /* NULL for a GET */
    const char *ca_file;   /* trusted besides the system's; may be NULL */
    const char *proxy;     /* NULL for none, whatever the environment says */
    /* For a URL that a tenant chose: only an address that this allows is dialed. */
    const Policy *guard;
} Fetch;

/* Returns the status, with *ret = NULL unless the body is a JSON object. No answer is -EAGAIN, and
 * the guard's refusal -EACCES. Call it from a task. */
int fetch_json(const Fetch *fetch, json_t **ret, Error *error);
