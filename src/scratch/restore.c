/* `scratch restore`: keeps what the sandbox has, then gives it a snapshot's files. */
#include "scratch/snapshot.h"

#include "egress/egress.h"
#include "events/events.h"
#include "services/services.h"

#include <sodium.h>

/* The record names the new image before anything is removed, so this can be repeated. */
bool restore_finish(const struct sandbox *sandbox, struct scratch *scratch, struct err *err)
{
    OWNED_CONTAINER struct container_info old = {0};
    conn_cache_delete(sandbox);
    ports_close(sandbox);
    if (sandbox->layout.environment && !services_stop(sandbox, err))
        return false;
    if (!sandbox_inspect(sandbox, &old, err) ||
        (old.state && !container_remove(&sandbox->engine, old.id, err)))
        return false;
    if (!gate_stop(sandbox, err) || !storage_remove(sandbox, err) ||
        !storage_make_container(sandbox, scratch, err))
        return err_context(err, "restoring %s", scratch->id);
    image_remove_if_untagged(&sandbox->engine, old.image_id);
    json_object_del(scratch->state, KEY_RESTORING);
    return scratch_save(scratch, err);
}

struct restoring {
    const struct snapshot *wanted;
    const char *kept_name;
    const struct strs *saved;
    struct scratch *scratch;
};

/* As a job, so that a kill of the caller does not part the event from the record. */
static bool commit(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct restoring *self = context;
    if (!scratch_save(self->scratch, err))
        return false;
    scratch_add_event(self->scratch, EVENT_SCRATCH_RESTORED,
                      json_pack("{s:s,s:s,s:o}", "snapshot", self->wanted->name, "kept_snapshot",
                                self->kept_name, KEY_SAVED, json_from_strs(self->saved)));
    return true;
}

static bool replace_files(void *context, struct sandbox *sandbox, struct scratch *scratch,
                          struct err *err)
{
    struct restoring *self = context;
    OWNED_SNAPSHOT struct snapshot kept = SNAPSHOT_NONE;
    OWNED_CONTAINER struct container_info container = {0};
    if (!sandbox_inspect(sandbox, &container, err) || !container_resume(sandbox, &container, err) ||
        !sandbox_inspect(sandbox, &container, err) ||
        !snapshot_take(sandbox, scratch, &container, self->kept_name, &kept, err) ||
        !snapshot_give_history(self->wanted, scratch, err))
        return err_context(err, "%s stays as it is", scratch->id);
    scratch_set(scratch, KEY_IMAGE, snapshot_text(self->wanted, "image_id"));
    json_object_set_new(scratch->state, KEY_RESTORING, json_true());
    self->scratch = scratch;
    return job_run(commit, self, NULL, err) && restore_finish(sandbox, scratch, err);
}

json_t *scratch_restore(const char *id, const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_SNAPSHOT struct snapshot wanted = SNAPSHOT_NONE;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_STRS struct strs saved = {0};
    if (!scratch_open(id, &scratch, &sandbox, err) ||
        !sandbox_require_docker(&sandbox, "`scratch restore`", err) ||
        !snapshot_open(&sandbox, name, &wanted, err) ||
        !snapshot_check_use(&sandbox, &wanted, scratch_text(&scratch, "repository"), err))
        return NULL;
    if (!str_eq(json_text_at(wanted.state, KEY_ENVIRONMENT ".file"),
                json_text_at(sandbox.layout.environment, "file"))) {
        err_usage(err, "%s and the snapshot %s do not have the same devcontainer", id, name);
        err_hint(err, "Use `sandbox scratch create --from %s`.", name);
        return NULL;
    }
    if (scratch_is_held(&scratch)) {
        err_refuse(err, "to restore %s: a run or a command is using it", id);
        err_code(err, CODE_BUSY);
        err_hint(err, "Wait for that to end.");
        return NULL;
    }
    OWNED_FD int hold = snapshot_hold(&wanted, err);
    OWNED_FD int lock = hold < 0 ? -1 : scratch_find(&sandbox, &scratch, &container, err);
    if (lock < 0 || !snapshot_check_image(&sandbox, &wanted, err))
        return NULL;
    fd_close(&lock);
    OWNED char *kept = str_fmt("before-restore-%s-%04x", scratch.id, randombytes_uniform(1 << 16));
    if (!scratch_save_then(scratch.id, kept, &saved, replace_files,
                           &(struct restoring){&wanted, kept, &saved, NULL}, err))
        return NULL;
    return json_pack("{s:s,s:s,s:s,s:o}", "id", scratch.id, "snapshot", name, "kept_snapshot", kept,
                     "unmerged_work", json_from_strs(&saved));
}
