#pragma once

#include <stdint.h>

int64_t clock_ms(void); /* monotonic, for deadlines */
int64_t clock_wall_us(void);
int64_t clock_wall_s(void);

/* A timeout for poll. A deadline of 0 never comes. */
int clock_left_ms(int64_t deadline);
void clock_sleep_ms(int ms);

struct time_text {
    char text[32];
};
struct time_text clock_iso(int64_t wall_us);     /* 2026-12-25T04:01:06Z */
struct time_text clock_compact(int64_t wall_us); /* 20261225T040106Z */
