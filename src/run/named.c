/* Starts a named run at most once. A name is free again only if its command provably never left the
 * host, as when the engine was down. */
#include "run/run.h"

#include <unistd.h>

#define UNSENT ".unsent" /* in the run's folder */

static struct digest describe(const struct named_run *self)
{
    OWNED_BUF struct buf text = {0};
    const char *in = self->sandbox->names.scratch;
    field_add_all(&text, "word", &self->request->argv);
    field_add(&text, "workdir", self->request->workdir);
    field_add(&text, "sandbox", self->scratch ? self->scratch->digest.hex : in ? in : "");
    return digest_buf(&text);
}

static bool never_started(const struct record *record)
{
    const char *outcome = record_text(record, "OUTCOME");
    return file_exists(record->folder, UNSENT) &&
           (str_eq(outcome, run_outcome_name(OUTCOME_NOT_STARTED)) ||
            str_eq(outcome, run_outcome_name(OUTCOME_LOST)));
}

bool named_run_lock(struct named_run *self, bool *exists, struct err *err)
{
    const struct layout *layout = &self->sandbox->layout;
    OWNED_RECORD struct record record = RECORD_NONE;
    OWNED_FD int runs = runs_folder_make(layout, err);
    *exists = false;
    if (runs < 0 || !name_lock(layout->inbox, self->name, &self->file, err))
        return false;
    if (!*self->file.id || !file_exists(runs, self->file.id))
        return true;
    if (!run_lock_open_record(layout, runs, self->file.id, &record, err))
        return err_context(err, "reading the run named %s", self->name);
    *exists = !never_started(&record);
    if (!*exists || str_eq(self->file.request.hex, describe(self).hex))
        return true;
    err_usage(err,
              "the name %s belongs to the run %s, which has another command, folder or sandbox",
              self->name, record.id);
    err_code(err, CODE_NAME_TAKEN);
    return err_hint(err, "Choose another name. `sandbox runs show %s` shows that run.", self->name);
}

bool named_run_give(struct named_run *self, const struct record *record, struct err *err)
{
    bool ok = file_write_new(record->folder, UNSENT, &(struct buf){0}, 0600, err) &&
              name_give(&self->file, record->id, describe(self), err);
    name_unlock(&self->file);
    return ok;
}

void named_run_mark_sent(const struct record *record)
{
    if (unlinkat(record->folder, UNSENT, 0) < 0)
        return;
    OWNED char *parent = path_parent(record->path);
    OWNED_FD int runs = dir_open(parent, ERR_IGNORED);
    (void)file_sync(record->folder, record->path, ERR_IGNORED);
    (void)file_sync(runs, parent, ERR_IGNORED);
}
