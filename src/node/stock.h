/* The base snapshots that a node has open, each with its pool. They are built on first use. */
#pragma once

#include "node/pool.h"

typedef struct Stock Stock;

/* The sizes are those of the default template's pool; others keep one slot. `on_change` is called
 * when a snapshot has become usable. */
void stocks_init(const Host *host, size_t slots, size_t guests, void (*on_change)(void));
void stocks_done(void);

/* Waits for the snapshot, and keeps it until stock_release. */
int stock_acquire(const Template *template, const Shape *shape, Stock **ret, Error *error);
void stock_release(Stock *stock);
const Base *stock_base(const Stock *stock);
Pool *stock_pool(const Stock *stock);

PoolCounts stocks_count(void);
/* As template_describe gives it, or NULL. */
json_t *stocks_describe(const Template *template);
