/* The engine goes on with what a killed command asked of it, and learns late that a container has
 * died. What fails only for such a reason is worth another try, for a while. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct patience {
    int64_t deadline;
    int pause_ms;
};

/* Marks a failure that is already set as one that may pass by itself. Always false. */
bool err_may_pass(struct err *err);

/* Pauses and says yes, unless the failure is of another sort, or patience has run out. */
bool patience_again(struct patience *patience, const struct err *err);
