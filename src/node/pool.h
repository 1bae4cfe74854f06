/* For one base snapshot: slots that wait, and in front of them guests that already run. Both refill
 * in the background, one at a time, so that refilling never takes more than one core. */
#pragma once

#include "node/base.h"

typedef struct Pool Pool;

typedef struct PoolCounts {
    int64_t slots, guests, warm_guests;
    int64_t slot_misses, pool_misses;
} PoolCounts;

/* `base` must outlive it. */
Pool *pool_new(const Host *host, const Base *base, size_t slots, size_t guests);
void pool_free(Pool *pool);

/* A running guest that has taken this identity, by the quickest way there is. */
int pool_claim(Pool *pool, const char *sandbox_id, json_t *environment, Slot **ret, Error *error);
void pool_add_counts(const Pool *pool, PoolCounts *counts);
