/* Keeps commands out from the last check for work until the removal, and clears the clone. */
#include "entrypoint/scratch/scratch.h"

#include "protocol/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Long enough for what is just ending, such as the maintenance that `git commit` starts. */
    SETTLE_MS = 1000,
    POLL_MS = 10,
    WORKERS = 8,
    DEPTH_MAX = 64,
};

int close_lock_for_command(void)
{
    OWNED_FD int lock = dir_open(PATH_PRIVATE, ERR_IGNORED);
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

/* Each worker walks all folders, and unlinks the files whose inode is its share. */
static void clear_folder(int parent, const char *name, unsigned worker, int depth)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = folder >= 0 ? fdopendir(folder) : NULL;
    if (!stream) {
        fd_close(&folder);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (entry->d_type != DT_DIR) {
            if (entry->d_ino / 64 % WORKERS == worker)
                unlinkat(folder, entry->d_name, 0);
        } else if (depth < DEPTH_MAX && !str_eq(entry->d_name, ".") &&
                   !str_eq(entry->d_name, "..")) {
            clear_folder(folder, entry->d_name, worker, depth + 1);
        }
    }
    closedir(stream);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void clone_clear(void)
{
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) {
            clear_folder(AT_FDCWD, PATH_PROJECT, worker, 0);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}
