/* Functions that can fail return a negative errno and describe the cause in an Error, which gains
 * context on the way up and is logged or sent once, at the top. `error` may always be NULL.
 *
 * The errno also picks the HTTP status (see error_status), so choose it for the caller:
 *   EINVAL 400   EKEYREJECTED 401   EACCES, EPERM 403   ENOENT, ESRCH 404   EEXIST, EBUSY 409
 *   ENOTRECOVERABLE 412 (a precondition)   EMSGSIZE 413   EDOM 422 (JSON of the wrong shape)
 *   EUSERS 429 (a rate)   EDQUOT 429 (a quota)   ENOSYS 501   EPROTO 502 (a peer broke protocol)
 *   ENOMEM 503 (capacity)   EAGAIN, ENOTCONN 503   ETIMEDOUT, ETIME 504   ENOSPC 507
 *   EHOSTDOWN 409 (the sandbox is not running) */
#pragma once

#include "base/memory.h"

#include <errno.h>

typedef struct Error {
    int code;          /* negative errno */
    char message[512]; /* always one line of valid UTF-8 */
    char field[96];    /* the request field at fault, or empty */
    char reason[40];   /* a token for programs, such as "path", or empty */
} Error;

void error_describe(Error *error, int number, const char *field, const char *format, ...) PRINTF(4);
int error_describe_errno(Error *error, const char *format, ...) PRINTF(2);
void error_prefix(Error *error, const char *format, ...) PRINTF(2);

static inline int error_negative(int code) {
    return code < 0 ? code : -EIO;
}

/* These are macros so that compilers see that the result is negative. */
#define error_field(error, number, field, ...)                                                     \
    ({                                                                                             \
        int number_ = (number);                                                                    \
        error_describe(error, number_, field, __VA_ARGS__);                                        \
        error_negative(-number_);                                                                  \
    })
#define error_set(error, number, ...) error_field(error, number, NULL, __VA_ARGS__)
/* Takes errno, and appends its text. */
#define error_errno(error, ...) error_negative(error_describe_errno(error, __VA_ARGS__))
/* Puts "context: " before the message, and returns `code`. */
#define error_wrap(error, code, ...) (error_prefix(error, __VA_ARGS__), error_negative(code))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried_ = (call);                                                                       \
        if (tried_ < 0)                                                                            \
            return tried_;                                                                         \
    } while (0)

void error_set_reason(Error *error, const char *reason);
/* Returns source->code. */
int error_copy(Error *error, const Error *source);
int error_status(const Error *error);
