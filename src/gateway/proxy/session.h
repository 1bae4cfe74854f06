/* One of the guest's connections whose requests are read and judged one by one. */
#pragma once

#include "gateway/proxy/pool.h"

typedef struct Session {
    Pool pool;
    HttpConnection *connection;
    LIST_HEAD(, Request) requests;
    bool has_ended;
    Error cause;
    Condition changed;
} Session;

/* Takes over `guest`, and returns when it has ended. Fails if the guest broke a rule of HTTP. */
int session_serve(Transport *guest, bool is_cleartext_http2, Destination *destination,
                  Refusal *refusal);
