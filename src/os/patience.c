#include "os/patience.h"

#include "base/clock.h"
#include "os/cancel.h"

#include <errno.h>

enum {
    PATIENCE_MS = 15000, /* an engine's stop may take ten seconds */
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 640
};

bool err_may_pass(struct err *err)
{
    err->cause = EINPROGRESS;
    return false;
}

bool patience_again(struct patience *patience, const struct err *err)
{
    if (!patience->deadline)
        *patience = (struct patience){clock_ms() + PATIENCE_MS, FIRST_PAUSE_MS};
    if (err->cause != EINPROGRESS || cancel_signal() || clock_left_ms(patience->deadline) == 0)
        return false;
    clock_sleep_ms(patience->pause_ms);
    if (patience->pause_ms < LONGEST_PAUSE_MS)
        patience->pause_ms *= 2;
    return true;
}
