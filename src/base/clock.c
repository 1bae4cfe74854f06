#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DAY_MS (24 * 3600 * 1000.0)
#define DURATION_MAX_MS (3650 * DAY_MS)

static int64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int64_t clock_unix_ns(void) {
    return read_ns(CLOCK_REALTIME);
}

int64_t clock_unix_ms(void) {
    return clock_unix_ns() / 1000000;
}

int64_t clock_monotonic_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_monotonic_ms(void) {
    return clock_monotonic_ns() / 1000000;
}

Deadline deadline_in(int64_t milliseconds) {
    int64_t now = clock_monotonic_ms();
    return milliseconds >= FOREVER - now ? FOREVER : now + milliseconds;
}

Timestamp timestamp_format(int64_t unix_ms) {
    static const int64_t last_of_year_9999 = 253402300799999;
    int64_t clamped = unix_ms < 0 ? 0 : unix_ms > last_of_year_9999 ? last_of_year_9999 : unix_ms;
    time_t seconds = clamped / 1000;
    struct tm parts;
    Timestamp stamp;
    size_t used = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(stamp.text + used, sizeof stamp.text - used, ".%03dZ", (int)(clamped % 1000));
    return stamp;
}

bool duration_parse(const char *text, int64_t *ret_ms) {
    static const char units[] = "smhd";
    static const double unit_ms[] = {1000, 60 * 1000, 3600 * 1000, DAY_MS};
    size_t digits = text ? strspn(text, "0123456789.") : 0;
    if (digits == 0 || text[digits] == '\0' || text[digits + 1] != '\0')
        return false;
    const char *unit = strchr(units, text[digits]);
    char *end;
    double value = strtod(text, &end);
    if (!unit || end != text + digits)
        return false;
    value *= unit_ms[unit - units];
    if (value <= 0 || value > DURATION_MAX_MS)
        return false;
    *ret_ms = value < 1 ? 1 : (int64_t)(value + 0.5); /* NOLINT(bugprone-incorrect-roundings) */
    return true;
}
