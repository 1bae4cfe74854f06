/* One line per event on standard error. Whatever the arguments hold stays one printable line. */
#pragma once

#include "base/memory.h"

typedef enum LogLevel {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR
} LogLevel;

/* Names this process in its lines, and takes the level from AIRLOCK_LOG_LEVEL. */
void log_init(const char *role);
void log_write(LogLevel level, const char *format, ...) PRINTF(2);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
