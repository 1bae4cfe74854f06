#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_INTO(buffer, format)                                                                \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(buffer, sizeof(buffer), format, arguments);                                      \
        va_end(arguments);                                                                         \
    } while (0)

void error_describe(Error *error, int number, const char *field, const char *format, ...) {
    if (!error)
        return;
    Error made = {.code = -number}; /* the arguments may point into *error */
    FORMAT_INTO(made.message, format);
    text_make_printable(made.message);
    TEXT_COPY(made.field, field);
    text_make_printable(made.field);
    *error = made;
}

int error_describe_errno(Error *error, const char *format, ...) {
    int number = errno ? errno : EIO;
    char context[sizeof error->message - 64];
    FORMAT_INTO(context, format);
    error_describe(error, number, NULL, "%s: %s", context, strerror(number));
    return -number;
}

void error_prefix(Error *error, const char *format, ...) {
    if (!error)
        return;
    char context[sizeof error->message / 2];
    char whole[sizeof error->message];
    FORMAT_INTO(context, format);
    snprintf(whole, sizeof whole, "%s: %s", context, error->message);
    TEXT_COPY(error->message, whole);
    text_make_printable(error->message);
}

void error_set_reason(Error *error, const char *reason) {
    if (!error)
        return;
    TEXT_COPY(error->reason, reason);
    text_make_printable(error->reason);
}

int error_copy(Error *error, const Error *source) {
    if (error && error != source)
        *error = *source;
    return source->code;
}

int error_status(const Error *error) {
    static const struct {
        int number, status;
    } statuses[] = {
        {EINVAL, 400}, {ENOTDIR, 400},      {EISDIR, 400},     {ENAMETOOLONG, 400},
        {ELOOP, 400},  {E2BIG, 400},        {ENOEXEC, 400},    {EKEYREJECTED, 401},
        {EACCES, 403}, {EPERM, 403},        {EROFS, 403},      {ENOENT, 404},
        {ESRCH, 404},  {EEXIST, 409},       {EBUSY, 409},      {ENOTEMPTY, 409},
        {EPIPE, 409},  {EHOSTDOWN, 409},    {EMSGSIZE, 413},   {ENOTRECOVERABLE, 412},
        {EDOM, 422},   {EUSERS, 429},       {EDQUOT, 429},     {ENOSYS, 501},
        {EPROTO, 502}, {ECONNREFUSED, 502}, {ECONNRESET, 502}, {ENOMEM, 503},
        {EAGAIN, 503}, {ENOTCONN, 503},     {ECANCELED, 503},  {ETIMEDOUT, 504},
        {ETIME, 504},  {ENOSPC, 507},
    };
    for (size_t i = 0; i < COUNT(statuses); i++)
        if (statuses[i].number == -error->code)
            return statuses[i].status;
    return 500;
}
