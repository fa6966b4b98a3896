#include "scratch/rescue.h"

#include "backend/docker/copy.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "container/activity.h"
#include "scratch/destroy.h"
#include "scratch/merge.h"
#include "scratch/migrate.h"
#include "scratch/storage.h"
#include "scratch/transfer.h"

#include <stdio.h>
#include <unistd.h>

struct rescue {
    struct sandbox sandbox;
    struct scratch scratch;
    struct fetched_work fetched;
    struct conn closed;
    struct strs *saved;
};

static void rescue_free(struct rescue *self)
{
    conn_close(&self->closed);
    fetched_work_free(&self->fetched);
    scratch_free(&self->scratch);
    sandbox_free(&self->sandbox);
}

static bool write_piece(void *file, const char *bytes, size_t length)
{
    return fd_write_all(*(const int *)file, bytes, length);
}

static bool write_patch(const struct rescue *self, int file, struct err *err)
{
    return work_patch(&self->fetched.staging, &self->fetched.work, write_piece, &file, err);
}

static bool write_tar(const struct rescue *self, int file, struct err *err)
{
    const struct sandbox *sandbox = &self->sandbox;
    OWNED char *old_name = migrate_old_name(sandbox);
    /* Until a migration has ended, only the old container is whole. */
    bool is_migrated = storage_is_chosen(&self->scratch);
    const char *containers[] = {is_migrated ? sandbox->names.container : old_name,
                                is_migrated ? old_name : sandbox->names.container};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT(containers); i++)
        if (!container_copy_from(&sandbox->engine, containers[i], PATH_SCRATCH_VOLUME, file, &found,
                                 err))
            return false;
    return found || err_set(err, "it has no container to read its volume through");
}

typedef bool writer(const struct rescue *self, int file, struct err *err);

/* It is about to be the only copy, so it is synced. */
static bool save(const struct rescue *self, const char *extension, writer *fill, struct err *err)
{
    OWNED char *state = state_folder();
    OWNED char *parent = path_join(state, "unmerged");
    OWNED char *name = str_fmt("%s.%s", self->scratch.id, extension);
    OWNED char *draft = str_fmt(".%s", name);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    if (folder < 0)
        return false;
    unlinkat(folder, draft, 0);
    OWNED_FD int file = file_create(folder, draft, 0600, err);
    bool ok = file >= 0 && fill(self, file, err);
    if (ok && (fsync(file) < 0 || renameat(folder, draft, folder, name) < 0 || fsync(folder) < 0))
        ok = err_sys(err, "cannot write %s in %s", name, parent);
    unlinkat(folder, draft, 0);
    if (ok)
        strs_keep(self->saved, path_join(parent, name));
    return ok;
}

static bool end_processes(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_STRS struct strs running = {0};
    if (!sandbox_inspect(sandbox, &container, err) ||
        !activity_list(sandbox, container, &running, err))
        return false;
    if (!running.count)
        return true;
    OWNED char *text = activity_text(&running);
    log_warning("ending what runs in %s: %s", sandbox->names.container, text);
    return scratch_start_container(sandbox, container, err) &&
           container_action(&sandbox->engine, sandbox->names.container, "stop?t=10", err);
}

static bool collect(struct rescue *self, struct err *err)
{
    return end_processes(&self->sandbox, err) &&
           scratch_close(&self->sandbox, &self->scratch, &self->closed, err) &&
           scratch_fetch_work(&self->sandbox, &self->scratch, &self->fetched, err);
}

static bool save_work(struct rescue *self, bool is_open, struct err *err)
{
    if (is_open && collect(self, err)) {
        OWNED_STRS struct strs beyond = {0};
        work_list_beyond_patch(&self->fetched.staging, &self->fetched.work, &beyond);
        if (!scratch_is_merged(&self->sandbox, &self->scratch, &self->fetched) &&
            !save(self, "patch", write_patch, err))
            return false;
        return !beyond.count || save(self, "tar", write_tar, err);
    }
    /* The run that it was made for may have ended just now, and removed it. */
    OWNED char *why = str_dup(is_open ? err->text : "its record cannot be used");
    bool has_files;
    if (!scratch_has_files(&self->sandbox, &has_files, err))
        return false;
    if (!has_files)
        return true;
    log_note("no patch can be made of %s, so all its files are kept: %s", self->scratch.id, why);
    (void)scratch_load(self->scratch.id, &self->scratch, err); /* as a failed migration left it */
    return save(self, "tar", write_tar, err);
}

bool scratch_save_and_remove(const char *id, struct strs *saved, struct err *err)
{
    CLEANUP(rescue_free)
    struct rescue self = {.scratch = SCRATCH_NONE,
                          .fetched = FETCHED_WORK_NONE,
                          .closed = CONN_CLOSED,
                          .saved = saved};
    bool is_open = scratch_open(id, &self.scratch, &self.sandbox, err);
    if (is_open ? !sandbox_connect(&self.sandbox, err)
                : !scratch_open_by_labels(id, &self.sandbox, err))
        return false;
    bool may_hold_work =
        self.scratch.state ? str_eq(scratch_text(&self.scratch, "phase"), PHASE_READY) : true;
    if (self.sandbox.names.scratch && may_hold_work && !save_work(&self, is_open, err)) {
        err_context(err, "the scratch sandbox %s stays, since its work cannot be saved", id);
        return err_hint(err, "`sandbox scratch destroy --force %s` drops it.", id);
    }
    if (!self.sandbox.names.scratch)
        return scratch_destroy(id, true, err);
    return scratch_remove(&self.sandbox, &self.scratch, &self.fetched.conn, err);
}
