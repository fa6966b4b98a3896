/* Failures travel up with their context and are printed once. Every setter returns false. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

/* The values are exit statuses. */
enum err_kind {
    ERR_FAILURE = 1,
    ERR_USAGE = 2,
    ERR_REFUSED = 77,
};

/* What a program may act on. docs/commands.md lists their names, which never change. */
enum err_code {
    CODE_NONE, /* named after the kind */
    CODE_SETTINGS,
    CODE_ENGINE_UNREACHABLE,
    CODE_BUILD_FAILED,
    CODE_NOT_RUNNING,
    CODE_NEEDS_RECREATE,
    CODE_NOT_FOUND,
    CODE_BUSY,
    CODE_PORT_TAKEN,
    CODE_WRONG_ACCOUNT,
    CODE_BAD_TOKEN,
    CODE_GITHUB_UNREACHABLE,
    CODE_UNMERGED_WORK,
    CODE_NOT_MERGED,
    CODE_DAMAGED,
    CODE_DISK_FULL,
    CODE_CANCELLED,
    CODE_COUNT
};

struct err {
    enum err_kind kind;
    enum err_code code;
    bool is_transient; /* it may pass within seconds: see os/backoff.h */
    int cause;         /* errno after err_sys, else 0 */
    char text[3072];   /* what went wrong, on one line */
    char hint[768];    /* what to do about it; may be empty */
};

bool err_set(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_sys(struct err *err, const char *format, ...) PRINTF(2, 3); /* appends errno's text */
bool err_usage(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_refuse(struct err *err, const char *format, ...) PRINTF(2, 3); /* prepends "refusing " */

/* These add to a failure that is already set. */
bool err_context(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_hint(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_code(struct err *err, enum err_code code);
bool err_transient(struct err *err);

const char *err_code_name(const struct err *err);
enum err_code err_code_from_name(const char *name);
bool err_is_retryable(const struct err *err); /* whether the same request may work later */
