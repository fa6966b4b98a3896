#include "base/base.h"

#include <limits.h>
#include <poll.h>
#include <time.h>

static int64_t read_us(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_ms(void)
{
    return read_us(CLOCK_MONOTONIC) / 1000;
}

int64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

int64_t clock_wall_s(void)
{
    return clock_wall_us() / 1000000;
}

int clock_left_ms(int64_t deadline)
{
    if (!deadline)
        return -1;
    int64_t left = deadline - clock_ms();
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

void clock_sleep_ms(int ms)
{
    poll(NULL, 0, ms);
}

static struct tm to_utc(int64_t wall_us)
{
    time_t seconds = (time_t)(wall_us / 1000000);
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    return utc;
}

struct time_text clock_iso(int64_t wall_us)
{
    struct tm utc = to_utc(wall_us);
    struct time_text result = {0};
    (void)strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return result;
}

struct time_text clock_compact(int64_t wall_us)
{
    struct tm utc = to_utc(wall_us);
    struct time_text result = {0};
    (void)strftime(result.text, sizeof result.text, "%Y%m%dT%H%M%SZ", &utc);
    return result;
}
