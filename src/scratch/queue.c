/* SANDBOX_SCRATCH_MAX. Each caller has a numbered ticket, a file that it keeps locked, and goes on
 * once the tickets before its own and the running sandboxes together leave room. */
#include "scratch/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    POLL_MS = 100,
    MENTION_MS = 2000
};

static char *take_ticket(int queue, int *ticket, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (!dir_list(queue, &names, err))
        return NULL;
    long long last = names.count ? strtoll(names.items[names.count - 1], NULL, 10) : 0;
    OWNED char *name = str_fmt("%016lld", last + 1);
    *ticket = file_create(queue, name, 0600, err);
    if (*ticket < 0 || (flock(*ticket, LOCK_EX) < 0 && !err_sys(err, "cannot lock a ticket")))
        return NULL;
    return str_dup(name);
}

/* It removes those whose callers are done or dead. */
static int64_t count_ahead(int queue, const char *own)
{
    OWNED_STRS struct strs names = {0};
    int64_t count = 0;
    (void)dir_list(queue, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count && !str_eq(names.items[i], own); i++) {
        OWNED_FD int other = openat(queue, names.items[i], O_RDONLY | O_CLOEXEC);
        if (other >= 0 && flock(other, LOCK_SH | LOCK_NB) == 0)
            unlinkat(queue, names.items[i], 0);
        else
            count += other >= 0;
    }
    return count;
}

/* One that waits in a pool does not count, nor does one that is being made: it has a ticket. One
 * that a killed caller left half made has no work, and would take a place for ever. */
static bool counts_toward_max(const char *id)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_load(id, &scratch, ERR_IGNORED) || !scratch.state)
        return false;
    const char *phase = scratch_text(&scratch, "phase");
    if (!str_eq(phase, PHASE_CREATING))
        return !str_eq(phase, PHASE_POOLED);
    if (!scratch_try_hold(&scratch) || !scratch_load(id, &scratch, ERR_IGNORED))
        return false;
    return !str_eq(scratch_text(&scratch, "phase"), PHASE_CREATING) ||
           !scratch_destroy(id, true, ERR_IGNORED);
}

/* It keeps its place until its event is written, so the log never shows more than the limit. */
static bool is_being_removed(const char *id)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    return scratch_load(id, &scratch, ERR_IGNORED) &&
           str_eq(scratch_text(&scratch, "phase"), PHASE_REMOVING) && scratch_is_held(&scratch);
}

static bool count_running(const struct sandbox *sandbox, int64_t *count, struct err *err)
{
    OWNED_CONTAINERS struct container_list list = {0};
    OWNED_STRS struct strs others = {0};
    if (!container_list(&sandbox->engine,
                        (struct container_filter){.label = LABEL_ROLE "=" ROLE_SCRATCH}, &list,
                        err))
        return false;
    scratch_ids(&others);
    for (size_t i = 0; i < list.count; i++) {
        const char *id = label_of(&list.items[i].labels, LABEL_SCRATCH);
        if (!container_is_up(&list.items[i]))
            continue;
        strs_remove(&others, id);
        *count += !str_eq(id, sandbox->names.scratch) && counts_toward_max(id);
    }
    for (size_t i = 0; i < others.count; i++)
        *count += is_being_removed(others.items[i]);
    return true;
}

bool scratch_queue_wait(struct sandbox *sandbox, int *ticket, struct err *err)
{
    int64_t most = sandbox->layout.config->scratch_max, mention_at = clock_ms() + MENTION_MS;
    if (!most)
        return true;
    OWNED char *state = state_folder();
    OWNED char *path = path_join(state, "queue");
    OWNED_FD int queue = dir_make(path, 0700, err);
    OWNED_FD int lock = queue < 0 ? -1 : state_lock("queue", err);
    OWNED char *own = lock < 0 ? NULL : take_ticket(queue, ticket, err);
    fd_close(&lock);
    if (!own || !sandbox_connect(sandbox, err))
        return false;
    for (; !cancel_signal(); clock_sleep_ms(POLL_MS)) {
        /* The tickets first: a sandbox runs before its ticket goes, so none is missed. */
        int64_t ahead = count_ahead(queue, own), taken = ahead;
        if (ahead < most && !count_running(sandbox, &taken, err))
            return false;
        if (taken < most)
            return true;
        if (clock_left_ms(mention_at) == 0) {
            log_note("waiting for a scratch sandbox to stop or go, since SANDBOX_SCRATCH_MAX is "
                     "%lld; callers ahead: %lld",
                     (long long)most, (long long)ahead);
            mention_at = 0;
        }
    }
    err_set(err, "cancelled");
    return err_code(err, CODE_CANCELLED);
}
