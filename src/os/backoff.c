#include "os/os.h"

enum {
    BACKOFF_TOTAL_MS = 15000, /* an engine's stop may take ten seconds */
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 640
};

bool backoff_retry(struct backoff *backoff, const struct err *err)
{
    if (!backoff->deadline)
        *backoff = (struct backoff){clock_ms() + BACKOFF_TOTAL_MS, FIRST_PAUSE_MS};
    if (!err->is_transient || cancel_signal() || clock_left_ms(backoff->deadline) == 0)
        return false;
    clock_sleep_ms(backoff->pause_ms);
    if (backoff->pause_ms < LONGEST_PAUSE_MS)
        backoff->pause_ms *= 2;
    return true;
}
