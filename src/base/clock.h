/* Clocks, deadlines, and the text forms of times and durations. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int64_t clock_unix_ms(void);
int64_t clock_unix_ns(void);
int64_t clock_monotonic_ms(void);
int64_t clock_monotonic_ns(void);

/* A moment on the monotonic clock, in milliseconds. */
typedef int64_t Deadline;
#define FOREVER INT64_MAX
Deadline deadline_in(int64_t milliseconds);

typedef struct Timestamp {
    char text[32];
} Timestamp;
/* RFC 3339, in UTC, with milliseconds. */
Timestamp timestamp_format(int64_t unix_ms);

/* A positive decimal and one of s, m, h, d ("30s", "1.5m"), of ten years at most. */
bool duration_parse(const char *text, int64_t *ret_ms);
