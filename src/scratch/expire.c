/* --ttl. PID 1 stops the sandbox when its time is up, and the next command that looks at scratch
 * sandboxes removes it. So nothing has to wait on the host. */
#include "scratch/scratch.h"

bool scratch_is_expired(const struct scratch *scratch)
{
    int64_t expires_ms = json_count_at(scratch->state, KEY_EXPIRES);
    return expires_ms && expires_ms <= clock_wall_us() / 1000;
}

/* It has no work, and takes its share of the cluster until it is removed. */
static bool is_half_made_pod(const struct scratch *scratch)
{
    return *scratch_text(scratch, KEY_CLUSTER) &&
           str_matches_any(PHASE_CREATING " " PHASE_REMOVING, scratch_text(scratch, "phase"), 0);
}

static void expire(const char *id)
{
    OWNED_SANDBOX struct sandbox sandbox = {.layout.is_quiet = true};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_STRS struct strs saved = {0};
    struct err err;
    if (!scratch_load(id, &scratch, &err))
        return;
    if (is_half_made_pod(&scratch) && scratch_try_hold(&scratch) &&
        scratch_load(id, &scratch, &err) && is_half_made_pod(&scratch)) {
        fd_close(&scratch.hold);
        (void)scratch_destroy(id, true, &err);
        return;
    }
    if (!scratch_is_expired(&scratch) || (scratch.hold < 0 && !scratch_try_hold(&scratch)))
        return;
    if (!scratch_open(id, &scratch, &sandbox, &err) || !sandbox_connect(&sandbox, &err) ||
        scratch_is_on_other_engine(&sandbox, &scratch))
        return;
    if (!scratch_save_and_remove(id, &saved, &err)) {
        log_warning("its time is up, but %s", err.text);
        return;
    }
    log_note("removed the scratch sandbox %s, whose time was up", id);
}

void scratch_expire_all(void)
{
    OWNED_STRS struct strs ids = {0};
    scratch_ids(&ids);
    for (size_t i = 0; i < ids.count; i++)
        expire(ids.items[i]);
}
