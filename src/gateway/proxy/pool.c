#include "gateway/proxy/pool.h"

#include "gateway/state.h"

#define UPSTREAM_IDLE_MS 50000 /* under the minute after which many servers hang up */

static TAILQ_HEAD(, Upstream) upstreams = TAILQ_HEAD_INITIALIZER(upstreams);
static int64_t upstream_count;

HttpLimits proxy_http_limits(void) {
    const GatewayLimits *limits = &gateway.limits;
    return (HttpLimits){.head_bytes = limits->header_kib * KIB,
                        .fields = limits->headers,
                        .streams = limits->streams,
                        .resets = limits->resets,
                        .head_ms = gateway_opening_ms(),
                        .idle_ms = limits->stall_seconds * 1000,
                        .send_stall_ms = limits->stall_seconds * 1000,
                        .body_stall_ms = limits->stall_seconds * 1000};
}

static void upstream_free(Upstream *upstream) {
    LIST_REMOVE(upstream, in_pool);
    TAILQ_REMOVE(&upstreams, upstream, in_gateway);
    upstream_count--;
    http_connection_free(upstream->connection);
    free(upstream);
}

static void on_ended(void *upstream, UNUSED const Error *cause) {
    upstream_free(upstream);
}

Upstream *pool_find(Pool *pool) {
    Upstream *upstream;
    LIST_FOREACH (upstream, &pool->upstreams, in_pool)
        if (http_connection_can_request(upstream->connection))
            return upstream;
    return NULL;
}

/* Busy ones are bounded by the limit on requests; this bounds the idle ones. */
static void make_room(void) {
    if (upstream_count < gateway.limits.connections)
        return;
    Upstream *upstream;
    TAILQ_FOREACH (upstream, &upstreams, in_gateway) {
        if (http_connection_is_idle(upstream->connection)) {
            upstream_free(upstream);
            return;
        }
    }
}

static void add_upstream(Pool *pool, Transport *transport, const Dialed *dialed) {
    make_room();
    Upstream *upstream = NEW(Upstream);
    bool is_cleartext_http2 = pool->wants_http2 && !transport_ssl(transport);
    HttpOptions options = {
        .version = is_cleartext_http2 ? HTTP_VERSION_2 : HTTP_VERSION_AUTO,
        .limits = {.idle_ms = UPSTREAM_IDLE_MS, .send_stall_ms = proxy_http_limits().send_stall_ms},
        .ended = on_ended,
        .context = upstream};
    *upstream = (Upstream){
        .connection = http_connection_new(transport, &options), .dialed = *dialed, .pool = pool};
    LIST_INSERT_HEAD(&pool->upstreams, upstream, in_pool);
    TAILQ_INSERT_TAIL(&upstreams, upstream, in_gateway);
    upstream_count++;
    pool->has_met_http1 |= http_connection_version(upstream->connection) != 20;
}

int pool_grow(Pool *pool, Refusal *refusal) {
    if (pool->dialing > 0 && !pool->has_met_http1)
        return condition_wait(&pool->dialed, FOREVER);
    Transport *transport;
    Dialed dialed;
    pool->dialing++;
    int result =
        destination_open(pool->destination, pool->wants_http2 ? OFFER_HTTP1_AND_2 : OFFER_HTTP1,
                         &transport, &dialed, refusal);
    pool->dialing--;
    condition_wake(&pool->dialed);
    TRY(result);
    add_upstream(pool, transport, &dialed);
    return 1;
}

void pool_done(Pool *pool) {
    while (!LIST_EMPTY(&pool->upstreams))
        upstream_free(LIST_FIRST(&pool->upstreams));
}

void pools_enforce(void) {
    for (Upstream *upstream = TAILQ_FIRST(&upstreams), *next; upstream; upstream = next) {
        next = TAILQ_NEXT(upstream, in_gateway);
        PolicyQuery query = dialed_query(&upstream->dialed, &upstream->pool->destination->query);
        if (!dialed_decide(&upstream->dialed, &query).allowed)
            upstream_free(upstream);
    }
}
