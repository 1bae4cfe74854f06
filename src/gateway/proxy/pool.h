/* The upstream connections behind one of the guest's connections. They share its name and port, and
 * end with it. */
#pragma once

#include "base/task.h"
#include "gateway/destination.h"
#include "http/stream.h"

typedef struct Upstream {
    HttpConnection *connection;
    Dialed dialed;
    struct Pool *pool;
    LIST_ENTRY(Upstream) in_pool;
    TAILQ_ENTRY(Upstream) in_gateway;
} Upstream;

typedef struct Pool {
    Destination *destination;
    bool wants_http2;
    bool has_met_http1;
    size_t dialing;
    Condition dialed;
    LIST_HEAD(, Upstream) upstreams;
} Pool;

/* One that can take a request now, or NULL. */
Upstream *pool_find(Pool *pool);
/* Adds a connection and gives 1; or gives 0 after waiting for another task's, which may do for
 * both. */
int pool_grow(Pool *pool, Refusal *refusal);
void pool_done(Pool *pool);
/* Closes the connections to addresses that the current policy denies. */
void pools_enforce(void);

HttpLimits proxy_http_limits(void);
