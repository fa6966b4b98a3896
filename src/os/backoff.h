/* The engine goes on with what a killed command asked of it, and learns late that a container has
 * died. What fails only for such a reason is worth another try, for a while. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct backoff {
    int64_t deadline;
    int pause_ms;
};

/* Pauses and says yes, unless the failure is not transient, or the time is up. */
bool backoff_retry(struct backoff *backoff, const struct err *err);
