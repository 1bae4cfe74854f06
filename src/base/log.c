#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static const char *process_role = "airlock";
static LogLevel threshold = LOG_LEVEL_INFO;

void log_init(const char *role) {
    process_role = role;
    const char *wanted = getenv("AIRLOCK_LOG_LEVEL");
    for (size_t i = 0; wanted && i < COUNT(level_names); i++)
        if (strcasecmp(wanted, level_names[i]) == 0)
            threshold = (LogLevel)i;
}

void log_write(LogLevel level, const char *format, ...) {
    if (level < threshold)
        return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_make_printable(message);
    fprintf(stderr, "%s %s %s: %s\n", timestamp_format(clock_unix_ms()).text, level_names[level],
            process_role, message);
}
