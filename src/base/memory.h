/* Allocation and scope-bound cleanup. Every size is bounded before it gets here, so running out of
 * memory is fatal rather than an error path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_at)
#define AUTO_CLOSE CLEANUP(close_at)

/* Defines `function`_at, for CLEANUP on a pointer that may be NULL. */
#define DEFINE_CLEANUP(type, function)                                                             \
    static inline void function##_at(type **pointer) { /* NOLINT(bugprone-macro-parentheses) */    \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }

/* Moves ownership out of a variable that has a cleanup. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

void free_at(void *pointer);
/* Closes *fd unless it is negative, sets it to -1 and keeps errno. */
void close_at(int *fd);

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* Call first in main. Frames come and go by the thousand: keep their memory rather than fault it in
 * again each time. */
void memory_init(void);
