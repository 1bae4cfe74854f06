/* One request on a connection of its own, from a task: for upgrades, which libcurl does not offer.
 */
#pragma once

#include "http/exchange.h"

typedef struct HttpDial {
    const char *url;          /* http or https */
    const char *method;       /* NULL: GET */
    const HttpFields *fields; /* may be NULL */
    const char *upgrade;      /* may be NULL */
    bool has_body;            /* to be written and finished by the caller */
    int64_t body_length;      /* 0 if unknown */
    const char *ca_file;      /* trusted besides the system's authorities; may be NULL */
} HttpDial;

/* Connects and sends the head. Go on with exchange_await_response. */
int http_dial(const HttpDial *dial, Deadline deadline, Exchange **ret, Error *error);
/* Also waits for the 101. Any other answer gives the errno of its status, and its message. */
int http_dial_upgrade(const HttpDial *dial, Deadline deadline, Exchange **ret, Error *error);
