/* Removing a scratch sandbox without losing its work: for `destroy`, `nuke` and --ttl. */
#include "scratch/scratch.h"

#include "egress/egress.h"
#include "events/events.h"
#include "scratch/bundle.h"
#include "scratch/merge.h"
#include "services/services.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool remove_container(const struct sandbox *sandbox, const char *name,
                             struct container_info *container, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    if (!container_inspect(engine, name, container, err))
        return false;
    return !container->state || container_remove(engine, container->id, err);
}

/* Adds the destroyed event once, and only after a created event. */
static void add_event(const struct scratch *scratch, bool was_ready)
{
    const char *workspace = scratch_text(scratch, "workspace");
    if (!*workspace)
        return;
    OWNED_FD int log = was_ready ? -1 : events_lock(workspace, ERR_IGNORED);
    bool is_due = was_ready || (log >= 0 && events_have(log, EVENT_SCRATCH_CREATED, scratch->id) &&
                                !events_have(log, EVENT_SCRATCH_DESTROYED, scratch->id));
    fd_close(&log);
    json_t *saved = json_at(scratch->state, KEY_SAVED);
    if (is_due)
        scratch_add_event(scratch, EVENT_SCRATCH_DESTROYED,
                          json_pack("{s:b,s:o}", "expired", scratch_is_expired(scratch), KEY_SAVED,
                                    saved ? json_incref(saved) : json_array()));
}

/* Both containers go at once, and with no grace: there is nothing to autosave. */
static bool remove_from_engine(const struct removal *self, bool is_noted, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_CONTAINER struct container_info old = {0};
    OWNED char *old_name = migrate_old_name(sandbox);
    if (!job_start(&gate, JOB_ATTACHED, remove_gate, (void *)self, err))
        return false;
    if (is_noted && self->conn && self->conn->fd >= 0)
        (void)channel_request(self->conn, FRAME_SCRATCH_CLEAR, NULL, &(struct frame){0}, err);
    if ((sandbox->layout.environment || !self->scratch->state) && !services_destroy(sandbox, err))
        return false;
    if (!remove_container(sandbox, sandbox->names.container, &container, err) ||
        !remove_container(sandbox, old_name, &old, err))
        return false;
    if (!storage_remove(sandbox, err) || !job_finish(&gate, NULL, err) ||
        !gate_remove(sandbox, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, &container);
    OWNED char *of_gate = str_fmt("%s-gate", sandbox_key(sandbox).text);
    channel_folder_remove(container.state ? address.channel : sandbox_key(sandbox).text);
    channel_folder_remove(of_gate);
    environment_delete(sandbox);
    image_remove_if_untagged(&sandbox->engine, address.image_id);
    image_remove_if_untagged(&sandbox->engine, old.image_id);
    return true;
}

/* Also a pod that was evicted, which counts as none. */
static bool remove_from_cluster(const struct removal *self, bool was_ready, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    if (was_ready && sandbox_is_gated(sandbox))
        gate_collect_refusals(sandbox, &sandbox->engine);
    return container_remove(&sandbox->engine, sandbox->names.container, err) &&
           gate_remove(sandbox, err);
}

static bool remove_all(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct removal *self = context;
    const struct sandbox *sandbox = self->sandbox;
    bool was_ready = str_eq(scratch_text(self->scratch, "phase"), PHASE_READY);
    scratch_set(self->scratch, "phase", PHASE_REMOVING);
    /* A full disk must not stand in the way. */
    bool is_noted = self->scratch->state && scratch_save(self->scratch, err);
    conn_cache_delete(sandbox);
    ports_delete(sandbox);
    services_delete_state(sandbox);
    if (sandbox->is_pod ? !remove_from_cluster(self, was_ready, err)
                        : !remove_from_engine(self, is_noted, err))
        return false;
    /* Another command may have been removing it too. */
    OWNED_FD int lock = state_lock("removal", err);
    if (scratch_exists(self->scratch->id))
        add_event(self->scratch, was_ready);
    bool ok = scratch_delete_state(self->scratch, err);
    fd_close(&lock);
    return ok;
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
        if (err->code == CODE_BUSY)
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
        err_code(err, CODE_UNMERGED_WORK);
        return err_hint(err, "`sandbox scratch merge %s` brings it back, and --force drops it.",
                        id);
    }
    if (!fetched->work.unsaved.count)
        return true;
    OWNED char *unsaved = strs_join(&fetched->work.unsaved, ", ");
    err_refuse(err, "to destroy %s: it has unmerged work outside HEAD: %s", id, unsaved);
    err_code(err, CODE_UNMERGED_WORK);
    return err_hint(err, "Inside, bring that into the clone and merge; or add --force.");
}

static bool list_in_cluster(struct sandbox *sandbox, const char *label, struct container_list *pods,
                            struct err *err)
{
    bool has_cluster = sandbox_open(sandbox, ERR_IGNORED) && *sandbox->layout.config->cluster;
    sandbox->names = (struct names){0};
    container_list_free(pods);
    *pods = (struct container_list){0};
    return !has_cluster ||
           (sandbox_choose_cluster(sandbox, err) && sandbox_connect(sandbox, err) &&
            container_list(&sandbox->engine, (struct container_filter){.label = label}, pods, err));
}

/* For one whose record cannot be read: connects, and names the sandbox by the engine's labels. It
 * stays unnamed if the engine has nothing of it. */
static bool open_by_labels(const char *id, struct sandbox *sandbox, struct err *err)
{
    OWNED_CONTAINERS struct container_list containers = {0};
    OWNED_OBJECTS struct object_list volumes = {0};
    OWNED char *label = str_fmt(LABEL_SCRATCH "=%s", id);
    if (!sandbox_connect(sandbox, err) ||
        !container_list(&sandbox->engine, (struct container_filter){.label = label}, &containers,
                        err) ||
        !object_list(&sandbox->engine, VOLUME, label, &volumes, err))
        return false;
    if (!containers.count && !volumes.count && !sandbox->layout.config &&
        !list_in_cluster(sandbox, label, &containers, err))
        return false;
    const char *login = containers.count ? label_of(&containers.items[0].labels, LABEL_LOGIN)
                        : volumes.count  ? label_of(&volumes.items[0].labels, LABEL_LOGIN)
                                         : "";
    if (login_is_valid(login)) {
        sandbox->names = names_for(&sandbox->layout.arena, login);
        scratch_name(sandbox, id);
    }
    return true;
}

/* Whether the engine has a volume or a container that may hold its work. */
static bool engine_has_files(const struct sandbox *sandbox, bool *has_files, struct err *err)
{
    OWNED char *old_name = migrate_old_name(sandbox);
    const char *containers[] = {sandbox->names.container, old_name};
    *has_files = false;
    if (!sandbox->is_pod && !storage_find(sandbox, has_files, err))
        return false;
    for (size_t i = 0; !*has_files && i < (sandbox->is_pod ? 1 : COUNT(containers)); i++) {
        OWNED_CONTAINER struct container_info container = {0};
        if (!container_inspect(&sandbox->engine, containers[i], &container, err))
            return false;
        *has_files = container.state != CONTAINER_NONE;
    }
    return true;
}

static int open_unmerged_folder(char **path, struct err *err)
{
    OWNED char *state = state_folder();
    *path = path_join(state, "unmerged");
    return dir_make(*path, 0700, err);
}

static bool write_pod_archive(const void *sandbox, int file, struct err *err)
{
    return pod_write_archive(sandbox, file, err);
}

/* Always false. `kubectl cp` would run the pod's own tar outside its wall. */
static bool save_unrecorded_pod(const struct sandbox *sandbox, const char *id, struct err *err)
{
    OWNED char *parent = NULL;
    OWNED char *name = str_fmt("%s.tar", id);
    OWNED_FD int folder = open_unmerged_folder(&parent, err);
    if (folder < 0 || !work_save(folder, name, write_pod_archive, sandbox, err))
        return err_context(err, "%s has no record here, and its files cannot be saved", id);
    err_refuse(err, "to destroy %s: without its record, its work cannot be checked", id);
    return err_hint(err, "Its files are now in %s/%s. If that is all you need, add --force.",
                    parent, name);
}

static bool destroy_unrecorded(struct scratch *scratch, bool force, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    bool has_files;
    if (!open_by_labels(scratch->id, &sandbox, err))
        return false;
    if (!sandbox.names.login)
        return path_is_dir(scratch->folder) ? scratch_delete_state(scratch, err)
                                            : scratch_unknown(scratch->id, err);
    if (!engine_has_files(&sandbox, &has_files, err))
        return false;
    if (has_files && !force && sandbox.is_pod)
        return save_unrecorded_pod(&sandbox, scratch->id, err);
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
    if (!sandbox_connect(&sandbox, err) || !engine_has_files(&sandbox, &has_files, err))
        return false;
    has_files |= json_at(scratch->state, KEY_COLLECTED) != NULL;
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
        err_code(err, CODE_BUSY);
        return err_hint(err, "Wait for that to end, or add --force.");
    }
    return (scratch.state ? destroy_recorded : destroy_unrecorded)(&scratch, force, err);
}

enum saved_as {
    AS_PATCH,
    AS_TAR
};

struct saving {
    struct sandbox sandbox;
    struct scratch scratch;
    struct fetched_work fetched;
    struct conn closed;
    const char *name; /* of the files */
    struct strs *saved;
};

static void saving_free(struct saving *self)
{
    conn_close(&self->closed);
    fetched_work_free(&self->fetched);
    scratch_free(&self->scratch);
    sandbox_free(&self->sandbox);
}

static bool write_tar(const void *context, int file, struct err *err)
{
    const struct saving *self = context;
    const struct sandbox *sandbox = &self->sandbox;
    OWNED char *old_name = migrate_old_name(sandbox);
    if (sandbox->is_pod)
        return pod_write_archive(sandbox, file, err);
    /* Until a migration has ended, only the old container is whole. */
    bool is_migrated = !self->scratch.state || storage_is_chosen(&self->scratch);
    const char *containers[] = {is_migrated ? sandbox->names.container : old_name,
                                is_migrated ? old_name : sandbox->names.container};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT(containers); i++)
        if (!container_copy_from(&sandbox->engine, containers[i], PATH_SCRATCH_VOLUME, file, &found,
                                 err))
            return false;
    return found || err_set(err, "it has no container to read its volume through");
}

/* At once, since the command may not live to give its result. */
static void note_saved(const struct saving *self, const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    log_note("the unmerged work of %s is in %s", self->scratch.id, path);
    strs_keep(self->saved, path);
}

static bool save(const struct saving *self, enum saved_as format, struct err *err)
{
    OWNED char *parent = NULL;
    OWNED char *name = str_fmt("%s.%s", self->name, format == AS_TAR ? "tar" : "patch");
    OWNED_FD int folder = open_unmerged_folder(&parent, err);
    if (folder < 0 ||
        !(format == AS_TAR ? work_save(folder, name, write_tar, self, err)
                           : work_save(folder, name, work_write_patch, &self->fetched, err)))
        return false;
    note_saved(self, parent, name);
    return true;
}

/* A patch has no commits and no messages. */
static bool save_commits(struct saving *self, struct err *err)
{
    OWNED char *parent = NULL;
    OWNED char *name = str_fmt("%s.bundle", self->name);
    OWNED_FD int folder = open_unmerged_folder(&parent, err);
    if (folder < 0 ||
        !bundle_save_work(&self->sandbox, &self->scratch, &self->fetched, folder, name, err))
        return false;
    if (file_exists(folder, name))
        note_saved(self, parent, name);
    return true;
}

static bool end_processes(const struct sandbox *sandbox, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_STRS struct strs running = {0};
    if (!sandbox_inspect(sandbox, &container, err) ||
        !activity_list(sandbox, &container, &running, err))
        return false;
    if (!running.count)
        return true;
    OWNED char *text = strs_join_some(&running);
    log_warning("ending what runs in %s: %s", sandbox->names.container, text);
    return container_resume(sandbox, &container, err) && sandbox_stop(sandbox, 10, err);
}

static bool collect(struct saving *self, struct err *err)
{
    return end_processes(&self->sandbox, err) &&
           scratch_close(&self->sandbox, &self->scratch, &self->closed, err) &&
           scratch_fetch_work(&self->sandbox, &self->scratch, &self->fetched, err);
}

static bool save_work(struct saving *self, bool is_open, struct err *err)
{
    if (is_open && collect(self, err)) {
        OWNED_STRS struct strs beyond = {0};
        work_list_beyond_patch(&self->fetched.staging, &self->fetched.work, &beyond);
        bool is_merged = scratch_is_merged(&self->sandbox, &self->scratch, &self->fetched);
        if (!is_merged && !save(self, AS_PATCH, err))
            return false;
        if (!is_merged && work_is_finished(&self->fetched.work, ERR_IGNORED) &&
            !save_commits(self, err))
            strs_add(&beyond, "its commits");
        return !beyond.count || self->fetched.is_last_collected || save(self, AS_TAR, err);
    }
    /* The run that it was made for may have ended just now, and removed it. */
    OWNED char *why = str_dup(is_open ? err->text : "its record cannot be used");
    bool has_files;
    if (!engine_has_files(&self->sandbox, &has_files, err))
        return false;
    if (!has_files && json_at(self->scratch.state, KEY_COLLECTED) &&
        scratch_exists(self->scratch.id))
        return err_set(err, "%s", why);
    if (!has_files)
        return true;
    log_note("no patch can be made of %s, so all its files are kept: %s", self->scratch.id, why);
    (void)scratch_load(self->scratch.id, &self->scratch, err); /* as a failed migration left it */
    return save(self, AS_TAR, err);
}

bool scratch_save_and_remove(const char *id, struct strs *saved, struct err *err)
{
    CLEANUP(saving_free)
    struct saving self = {.scratch = SCRATCH_NONE,
                          .fetched = FETCHED_WORK_NONE,
                          .closed = CONN_CLOSED,
                          .name = id,
                          .saved = saved};
    bool is_open = scratch_open(id, &self.scratch, &self.sandbox, err);
    if (is_open ? !sandbox_connect(&self.sandbox, err) : !open_by_labels(id, &self.sandbox, err))
        return false;
    bool may_hold_work =
        self.scratch.state ? str_eq(scratch_text(&self.scratch, "phase"), PHASE_READY) : true;
    if (!may_hold_work) /* from a removal that was cut short */
        json_to_strs(json_at(self.scratch.state, KEY_SAVED), saved);
    if (self.sandbox.names.scratch && may_hold_work && !save_work(&self, is_open, err)) {
        err_context(err, "the scratch sandbox %s stays, since its work cannot be saved", id);
        return err_hint(err, "`sandbox scratch destroy --force %s` drops it.", id);
    }
    if (!self.sandbox.names.scratch)
        return scratch_destroy(id, true, err);
    json_object_set_new(self.scratch.state, KEY_SAVED, json_from_strs(saved));
    return scratch_remove(&self.sandbox, &self.scratch, &self.fetched.conn, err);
}

bool scratch_save_then(const char *id, const char *name, struct strs *saved, scratch_step *next,
                       void *context, struct err *err)
{
    CLEANUP(saving_free)
    struct saving self = {.scratch = SCRATCH_NONE,
                          .fetched = FETCHED_WORK_NONE,
                          .closed = CONN_CLOSED,
                          .name = name,
                          .saved = saved};
    if (!scratch_open(id, &self.scratch, &self.sandbox, err) ||
        !sandbox_connect(&self.sandbox, err))
        return false;
    if (!save_work(&self, true, err))
        return err_context(err, "%s stays as it is, since its work cannot be saved", id);
    if (self.fetched.lock < 0)
        self.fetched.lock = sandbox_lock(&self.sandbox, err);
    return self.fetched.lock >= 0 && next(context, &self.sandbox, &self.scratch, err);
}
