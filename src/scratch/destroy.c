#include "scratch/destroy.h"

#include "base/log.h"
#include "base/path.h"
#include "egress/gate_container.h"
#include "image/image.h"
#include "os/job.h"
#include "sandbox/conn_cache.h"
#include "scratch/merge.h"
#include "scratch/migrate.h"
#include "scratch/storage.h"
#include "scratch/transfer.h"

#include <errno.h>

struct removal {
    const struct sandbox *sandbox;
    struct scratch *scratch;
    struct conn *conn;
};

static bool remove_gate(void *context, struct buf *output, struct err *err)
{
    (void)output;
    return gate_stop(((const struct removal *)context)->sandbox, err);
}

static bool remove_container(const struct sandbox *sandbox, const char *name, json_t **container,
                             struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    if (!object_inspect(engine, CONTAINER, name, container, err))
        return false;
    return !*container || object_remove(engine, CONTAINER, json_text_at(*container, "Id"), err);
}

/* Both containers go at once, and with no grace: there is nothing to autosave. */
static bool remove_all(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct removal *self = context;
    const struct sandbox *sandbox = self->sandbox;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_JSON json_t *container = NULL;
    OWNED_JSON json_t *old = NULL;
    OWNED char *old_name = migrate_old_name(sandbox);
    scratch_set(self->scratch, "phase", PHASE_REMOVING);
    /* A full disk must not stand in the way. */
    if (self->scratch->state && scratch_save(self->scratch, err) && self->conn &&
        self->conn->fd >= 0) {
        conn_queue(self->conn, FRAME_SCRATCH_CLEAR, NULL);
        (void)channel_request(self->conn, &(struct frame){0}, err);
    }
    conn_cache_delete(sandbox);
    if (!job_start(&gate, JOB_ATTACHED, remove_gate, context, err) ||
        !remove_container(sandbox, sandbox->names.container, &container, err) ||
        !remove_container(sandbox, old_name, &old, err))
        return false;
    if (!storage_remove(sandbox, err) || !job_finish(&gate, NULL, err) ||
        !gate_remove(sandbox, err))
        return false;
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    OWNED char *of_gate = str_fmt("%s-gate", sandbox_key(sandbox).text);
    channel_folder_remove(container ? address.channel : sandbox_key(sandbox).text);
    channel_folder_remove(of_gate);
    image_remove_if_untagged(&sandbox->engine, address.image_id);
    image_remove_if_untagged(&sandbox->engine, json_text_at(old, "Image"));
    return scratch_delete_state(self->scratch, err);
}

bool scratch_remove(const struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                    struct err *err)
{
    return job_run(remove_all, &(struct removal){sandbox, scratch, conn}, NULL, err);
}

static bool check_nothing_is_lost(struct sandbox *sandbox, struct scratch *scratch,
                                  struct conn *closed, struct fetched_work *fetched,
                                  struct err *err)
{
    const char *id = sandbox->names.scratch;
    if (!scratch_close(sandbox, scratch, closed, err) ||
        !scratch_fetch_work(sandbox, scratch, fetched, err)) {
        if (err->cause == EBUSY)
            return false;
        OWNED char *cause = str_dup(err->text);
        err_refuse(err, "to destroy %s, since its work cannot be checked: %s", id, cause);
        return err_hint(err, "Look with `sandbox exec --in %s bash`, or add --force.", id);
    }
    size_t count = fetched->work.changes.count;
    if (!scratch_is_merged(sandbox, scratch, fetched)) {
        OWNED char *where =
            count ? str_fmt("%zu file%s", count, count == 1 ? "" : "s") : str_dup("commits");
        err_refuse(err, "to destroy %s: it has unmerged work in %s", id, where);
        return err_hint(err, "`sandbox scratch merge %s` brings it back, and --force drops it.",
                        id);
    }
    if (!fetched->work.unsaved.count)
        return true;
    OWNED char *unsaved = strs_join(&fetched->work.unsaved, ", ");
    err_refuse(err, "to destroy %s: it has unmerged work outside HEAD: %s", id, unsaved);
    return err_hint(err, "Inside, bring that into the clone and merge; or add --force.");
}

bool scratch_open_by_labels(const char *id, struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *containers = NULL;
    OWNED_JSON json_t *volumes = NULL;
    OWNED char *label = str_fmt(LABEL_SCRATCH "=%s", id);
    if (!sandbox_connect(sandbox, err) ||
        !object_list(&sandbox->engine, CONTAINER, label, &containers, err) ||
        !object_list(&sandbox->engine, VOLUME, label, &volumes, err))
        return false;
    json_t *found = json_array_get(json_array_size(containers) ? containers : volumes, 0);
    const char *login = object_label(found, LABEL_LOGIN);
    if (found && login_is_valid(login)) {
        sandbox->names = names_for(&sandbox->layout.pool, login);
        scratch_name(sandbox, id);
    }
    return true;
}

bool scratch_has_files(const struct sandbox *sandbox, bool *has_files, struct err *err)
{
    OWNED char *old_name = migrate_old_name(sandbox);
    const char *containers[] = {sandbox->names.container, old_name};
    if (!storage_find(sandbox, has_files, err))
        return false;
    for (size_t i = 0; !*has_files && i < COUNT(containers); i++) {
        OWNED_JSON json_t *container = NULL;
        if (!object_inspect(&sandbox->engine, CONTAINER, containers[i], &container, err))
            return false;
        *has_files = container != NULL;
    }
    return true;
}

static bool destroy_unrecorded(struct scratch *scratch, bool force, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    bool has_files;
    if (!scratch_open_by_labels(scratch->id, &sandbox, err))
        return false;
    if (!sandbox.names.login)
        return path_is_dir(scratch->folder) ? scratch_delete_state(scratch, err)
                                            : scratch_unknown(scratch->id, err);
    if (!scratch_has_files(&sandbox, &has_files, err))
        return false;
    if (has_files && !force) {
        err_refuse(err, "to destroy %s: without its record, its work cannot be checked",
                   scratch->id);
        return err_hint(err, "Copy what you need with `docker cp`, then add --force.");
    }
    return scratch_remove(&sandbox, scratch, NULL, err);
}

static bool destroy_recorded(struct scratch *scratch, bool force, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    OWNED_CONN struct conn closed = CONN_CLOSED;
    bool has_files;
    if (!scratch_open(scratch->id, scratch, &sandbox, err))
        return force && destroy_unrecorded(scratch, force, err);
    if (!sandbox_connect(&sandbox, err) || !scratch_has_files(&sandbox, &has_files, err))
        return false;
    bool is_elsewhere = !has_files && scratch_is_on_other_engine(&sandbox, scratch);
    bool may_hold_work =
        is_elsewhere || (has_files && str_eq(scratch_text(scratch, "phase"), PHASE_READY));
    if (may_hold_work && !force &&
        !check_nothing_is_lost(&sandbox, scratch, &closed, &fetched, err))
        return false;
    if (may_hold_work)
        scratch_remove_merged_branch(&sandbox, scratch, &fetched);
    if (is_elsewhere)
        log_warning("%s is on another engine, where its containers stay; there, the same command "
                    "removes them",
                    scratch->id);
    return scratch_remove(&sandbox, scratch, &fetched.conn, err);
}

bool scratch_destroy(const char *id, bool force, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_load(id, &scratch, err) && (!force || !scratch.folder))
        return false;
    if (scratch_is_held(&scratch) && !force) {
        const char *run = scratch_text(&scratch, "run");
        err_refuse(err, "to destroy %s: %s%s", id, *run ? "it is in use by the run " : "it is busy",
                   run);
        return err_hint(err, "Wait for that to end, or add --force.");
    }
    return (scratch.state ? destroy_recorded : destroy_unrecorded)(&scratch, force, err);
}
