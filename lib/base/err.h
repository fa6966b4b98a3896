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

struct err {
    enum err_kind kind;
    int cause;       /* errno after err_sys, else 0 */
    char text[3072]; /* what went wrong, on one line */
    char hint[768];  /* what to do about it; may be empty */
};

bool err_set(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_sys(struct err *err, const char *format, ...) PRINTF(2, 3); /* appends errno's text */
bool err_usage(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_refuse(struct err *err, const char *format, ...) PRINTF(2, 3); /* prepends "refusing " */

/* These add to a failure that is already set. */
bool err_context(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_hint(struct err *err, const char *format, ...) PRINTF(2, 3);
