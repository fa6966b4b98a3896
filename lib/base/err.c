#include "base/base.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Declares `name` as the formatted form of the enclosing function's arguments. */
#define FORMATTED(name)                        \
    va_list args;                              \
    va_start(args, format);                    \
    OWNED char *name = str_vfmt(format, args); \
    va_end(args)

static const char *const code_names[CODE_COUNT] = {
    [CODE_SETTINGS] = "settings",
    [CODE_ENGINE_UNREACHABLE] = "engine_unreachable",
    [CODE_BUILD_FAILED] = "build_failed",
    [CODE_NOT_RUNNING] = "not_running",
    [CODE_NEEDS_RECREATE] = "needs_recreate",
    [CODE_NOT_FOUND] = "not_found",
    [CODE_BUSY] = "busy",
    [CODE_PORT_TAKEN] = "port_taken",
    [CODE_WRONG_ACCOUNT] = "wrong_account",
    [CODE_BAD_TOKEN] = "bad_token",
    [CODE_GITHUB_UNREACHABLE] = "github_unreachable",
    [CODE_UNMERGED_WORK] = "unmerged_work",
    [CODE_NOT_MERGED] = "not_merged",
    [CODE_DAMAGED] = "damaged",
    [CODE_DISK_FULL] = "disk_full",
    [CODE_CANCELLED] = "cancelled",
    [CODE_NAME_TAKEN] = "name_taken",
    [CODE_TIMEOUT] = "timeout",
    [CODE_HEAD_MOVED] = "head_moved",
    [CODE_LIFECYCLE_FAILED] = "lifecycle_failed",
    [CODE_POD_NOT_STARTED] = "pod_not_started",
    [CODE_LOST] = "lost",
};

static bool fail(struct err *err, enum err_kind kind, const char *prefix, const char *text)
{
    err->kind = kind;
    err->code = CODE_NONE;
    err->is_transient = false;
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
    return err_code(err, cause == ENOSPC || cause == EDQUOT ? CODE_DISK_FULL : CODE_NONE);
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

bool err_code(struct err *err, enum err_code code)
{
    err->code = code;
    return false;
}

bool err_transient(struct err *err)
{
    err->is_transient = true;
    return false;
}

const char *err_code_name(const struct err *err)
{
    if (err->code)
        return code_names[err->code];
    return err->kind == ERR_USAGE ? "usage" : err->kind == ERR_REFUSED ? "refused" : "failed";
}

enum err_code err_code_from_name(const char *name)
{
    enum err_code code = CODE_COUNT - 1;
    while (code && strcmp(code_names[code], name) != 0)
        code--;
    return code;
}

bool err_is_retryable(const struct err *err)
{
    return err->is_transient || err->code == CODE_BUSY || err->code == CODE_ENGINE_UNREACHABLE ||
           err->code == CODE_GITHUB_UNREACHABLE;
}
