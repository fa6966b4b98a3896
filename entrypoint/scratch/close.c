#include "entrypoint/scratch/close.h"

#include "base/clock.h"
#include "base/fs.h"
#include "entrypoint/process/tree.h"
#include "protocol/paths.h"

#include <sys/file.h>

/* Long enough for what is just ending, such as the maintenance that `git commit` starts. */
enum {
    SETTLE_MS = 1000,
    POLL_MS = 10
};

int close_lock_for_command(void)
{
    struct err ignored;
    OWNED_FD int lock = dir_open(PATH_PRIVATE, &ignored);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) == 0 ? fd_move(&lock) : -1;
}

static bool await_idle(int lock)
{
    int64_t deadline = clock_ms() + SETTLE_MS;
    while (flock(lock, LOCK_EX | LOCK_NB) < 0 || tree_count_programs()) {
        if (clock_left_ms(deadline) == 0)
            return false;
        clock_sleep_ms(POLL_MS);
    }
    return true;
}

bool close_serve(struct conn *conn, struct err *err)
{
    OWNED_FD int lock = dir_open(PATH_PRIVATE, err);
    if (lock < 0)
        return false;
    bool is_idle = await_idle(lock);
    OWNED_BUF struct buf report = {0};
    field_add_count(&report, "idle", is_idle);
    conn_queue(conn, FRAME_DONE, &report);
    struct err hung_up;
    if (is_idle && conn_send(conn, 0, &hung_up))
        (void)conn_receive(conn, &(struct frame){0}, 0, &hung_up);
    return true;
}
