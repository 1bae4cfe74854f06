/* The Connect protocol with its JSON codec, which is how the SDKs call the guest daemon. */
#pragma once

#include "control/sandbox.h"
#include "http/exchange.h"

#include <event2/buffer.h>

#define CONNECT_MESSAGE_MAX (16 * MIB)

typedef struct ConnectCall {
    Exchange *exchange;
    const Sandbox *sandbox;
    const char *user;
    json_t *request; /* the first message */
    Deadline deadline;
    int64_t keepalive_ms;
    struct evbuffer *message; /* the JSON text that is sent next; "{}" if a call leaves it empty */
} ConnectCall;

typedef int ConnectMethod(ConnectCall *call, Error *error);

bool connect_is_call(Exchange *exchange);
/* For a request that has proved its right to `sandbox`. */
void connect_serve(Exchange *exchange, const Sandbox *sandbox);
/* Answers a call that is not served. */
void connect_refuse(Exchange *exchange, const Error *error);

/* Appends `value`, which it takes over, to call->message. Returns 0. */
int connect_put(ConnectCall *call, json_t *value);

/* The rest is for streams. */

/* Appends `value`, which it takes over and which may be NULL, and sends the message. */
int connect_send(ConnectCall *call, json_t *value, Error *error);
/* The client's next message: 1, or 0 at the end. */
int connect_receive(ConnectCall *call, json_t **ret, Error *error);
/* How long a stream may wait for something to send. */
Deadline connect_patience(const ConnectCall *call);
/* After a wait for `patience` gave -ETIMEDOUT: 0 if a keep-alive is due. */
int connect_check_silence(const ConnectCall *call, Deadline patience, Error *error);
/* -ETIMEDOUT once the client's timeout has passed. */
int connect_check_deadline(const ConnectCall *call, Error *error);
