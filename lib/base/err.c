#include "base/err.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Declares `name` as the formatted form of the enclosing function's arguments. */
#define FORMATTED(name)                        \
    va_list args;                              \
    va_start(args, format);                    \
    OWNED char *name = str_vfmt(format, args); \
    va_end(args)

static bool fail(struct err *err, enum err_kind kind, const char *prefix, const char *text)
{
    err->kind = kind;
    err->cause = 0;
    err->hint[0] = '\0';
    (void)snprintf(err->text, sizeof err->text, "%s%s", prefix, text);
    return false;
}

bool err_set(struct err *err, const char *format, ...)
{
    FORMATTED(text);
    return fail(err, ERR_FAILURE, "", text);
}

bool err_sys(struct err *err, const char *format, ...)
{
    int cause = errno;
    FORMATTED(text);
    err_set(err, "%s: %s", text, strerror(cause));
    err->cause = cause;
    return false;
}

bool err_usage(struct err *err, const char *format, ...)
{
    FORMATTED(text);
    return fail(err, ERR_USAGE, "", text);
}

bool err_refuse(struct err *err, const char *format, ...)
{
    FORMATTED(text);
    return fail(err, ERR_REFUSED, "refusing ", text);
}

bool err_context(struct err *err, const char *format, ...)
{
    FORMATTED(context);
    OWNED char *whole = str_fmt("%s: %s", context, err->text);
    (void)snprintf(err->text, sizeof err->text, "%s", whole);
    return false;
}

bool err_hint(struct err *err, const char *format, ...)
{
    FORMATTED(hint);
    (void)snprintf(err->hint, sizeof err->hint, "%s", hint);
    return false;
}
