/* A scratch sandbox stops by itself when it has been idle for long enough, or its time is up. */
#include "entrypoint/control/control.h"

#include "protocol/paths.h"

#include <stdlib.h>
#include <sys/file.h>

enum {
    LOOK_MS = 500,
    READ_ONLY_IDLE_MS = 10000
};

/* Sessions share a lock on a folder, which the kernel drops however they end. */
static int lock_sessions(int kind)
{
    OWNED_FD int folder = dir_open(PATH_RUNTIME, ERR_IGNORED);
    return folder >= 0 && flock(folder, kind) == 0 ? fd_move(&folder) : -1;
}

int idle_begin_session(void)
{
    return getenv(VAR_SCRATCH_ID) ? lock_sessions(LOCK_SH) : -1;
}

void idle_end_session(void)
{
    state_timers()->active_at = clock_ms();
}

void idle_set_up(const struct frame *setup)
{
    struct timers *timers = state_timers();
    int64_t left = field_count(setup, "ttl_ms");
    timers->idle_ms = field_count(setup, "idle_ms");
    timers->stop_at = left ? clock_ms() + left : 0;
}

void idle_after_reading(void)
{
    OWNED_STRS struct strs setup_id = {0};
    state_get(STATE_SETUP_ID, &setup_id);
    if (!setup_id.count)
        state_timers()->idle_ms = READ_ONLY_IDLE_MS;
}

int64_t idle_next_look(void)
{
    const struct timers *timers = state_timers();
    return timers->idle_ms ? timers->looked_at + LOOK_MS : timers->stop_at;
}

bool idle_should_stop(void)
{
    struct timers *timers = state_timers();
    if (clock_left_ms(idle_next_look()) != 0)
        return false;
    timers->looked_at = clock_ms();
    OWNED_FD int lock = lock_sessions(LOCK_EX | LOCK_NB);
    if (lock < 0 || tree_count_programs())
        timers->active_at = clock_ms();
    bool is_idle = timers->idle_ms && clock_ms() - timers->active_at >= timers->idle_ms;
    if (!is_idle && clock_left_ms(timers->stop_at) != 0)
        return false;
    state_begin_stopping(); /* under the lock, so that no session begins in between */
    return true;
}
