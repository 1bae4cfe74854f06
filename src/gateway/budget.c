#include "gateway/budget.h"

#include "base/clock.h"

bool budget_take(Budget *budget, int64_t count, int64_t period_ms) {
    int64_t now = clock_monotonic_ms();
    int64_t spent = budget->spent - (now - budget->updated_ms) * count;
    budget->spent = spent > 0 ? spent : 0;
    budget->updated_ms = now;
    if (budget->spent + period_ms > count * period_ms)
        return false;
    budget->spent += period_ms;
    return true;
}
