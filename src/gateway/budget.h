/* A token bucket. Zero is a full one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Budget {
    int64_t spent; /* in tokens times the period */
    int64_t updated_ms;
} Budget;

/* It holds `count` tokens, and takes `period_ms` to fill up. */
bool budget_take(Budget *budget, int64_t count, int64_t period_ms);
