#include "scratch/run_end.h"

#include "egress/gate_container.h"
#include "os/job.h"
#include "scratch/destroy.h"
#include "scratch/transfer.h"

#include <stdio.h>
#include <unistd.h>

#define DRAFT ".changes"

enum {
    CAUTIONS_MAX = 20
};

struct ending {
    struct sandbox *sandbox;
    struct scratch *scratch;
    int folder;
    bool lacks_artifacts;
};

static bool write_piece(void *file, const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, file) == length;
}

/* It is about to be the only copy, so it is synced. */
static bool write_patch(int folder, const struct fetched_work *fetched, struct err *err)
{
    int fd = file_create(folder, DRAFT, 0600, err);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return false;
    bool is_empty = !fetched->work.changes.count;
    bool ok =
        work_patch(&fetched->staging, &fetched->work, write_piece, file, err) &&
        ((fflush(file) == 0 && (is_empty || fsync(fd) == 0) &&
          renameat(folder, DRAFT, folder, RECORD_PATCH) == 0 && (is_empty || fsync(folder) == 0)) ||
         err_sys(err, "cannot write " RECORD_PATCH));
    (void)fclose(file);
    unlinkat(folder, DRAFT, 0);
    return ok;
}

static void add_cautions(const struct fetched_work *fetched, struct buf *fields)
{
    OWNED_JSON json_t *files = work_describe(&fetched->staging, &fetched->work.changes);
    size_t i, count = 0;
    json_t *file;
    json_array_foreach (files, i, file) {
        if (!*json_text_at(file, "caution") || count++ > CAUTIONS_MAX)
            continue;
        OWNED char *text = count > CAUTIONS_MAX
                               ? str_dup(RECORD_PATCH " has more files of that kind")
                               : str_fmt(RECORD_PATCH " changes %.300s: %s",
                                         json_text_at(file, "path"), json_text_at(file, "caution"));
        field_add(fields, "warning", text);
    }
}

/* From now on it is a scratch sandbox like any other, and if idle, stopped until it is next used.
 * False if somebody has destroyed it. */
static bool keep(const struct ending *self, bool is_idle)
{
    struct err ignored;
    if (!scratch_load(self->scratch->id, self->scratch, &ignored) || !self->scratch->state)
        return false;
    scratch_set(self->scratch, "run", NULL);
    (void)scratch_save(self->scratch, &ignored);
    if (!is_idle)
        return true;
    (void)container_action(&self->sandbox->engine, self->sandbox->names.container, "stop?t=1",
                           &ignored);
    (void)gate_stop(self->sandbox, &ignored);
    return true;
}

/* Names what would be lost with the sandbox. */
static char *list_lacking(const struct ending *self, struct fetched_work *fetched, const char *busy)
{
    OWNED_STRS struct strs lacking = {0};
    work_list_beyond_patch(&fetched->staging, &fetched->work, &lacking);
    if (*busy)
        strs_addf(&lacking, "what may still be written (%.300s)", busy);
    if (self->lacks_artifacts)
        strs_add(&lacking, "artifacts that were not copied out");
    return strs_join(&lacking, "; ");
}

static bool finish(void *context, struct buf *fields, struct err *err)
{
    const struct ending *self = context;
    const char *id = self->scratch->id;
    OWNED_CONN struct conn closed = CONN_CLOSED;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    bool is_closed = scratch_close(self->sandbox, self->scratch, &closed, err);
    OWNED char *busy = str_dup(is_closed ? "" : err->text);
    if (!scratch_fetch_work(self->sandbox, self->scratch, &fetched, err) ||
        !write_patch(self->folder, &fetched, err)) {
        if (!keep(self, is_closed))
            return err_set(err, "there is no " RECORD_PATCH ": the scratch sandbox was destroyed");
        err_context(err, "there is no " RECORD_PATCH ", and the scratch sandbox %s was kept", id);
        return err_hint(err, "Look with `sandbox exec --in %s bash` or `sandbox scratch diff %s`.",
                        id, id);
    }
    add_cautions(&fetched, fields);
    OWNED char *lacking = list_lacking(self, &fetched, busy);
    OWNED char *warning = NULL;
    if (*lacking) {
        (void)keep(self, is_closed);
        warning =
            str_fmt("the scratch sandbox %s was kept, for what " RECORD_PATCH " lacks: %.1500s", id,
                    lacking);
    } else if (!scratch_remove(self->sandbox, self->scratch, &fetched.conn, err)) {
        warning = str_fmt("%s; `sandbox scratch destroy %s` tries again", err->text, id);
    }
    if (fetched.work.has_conflicts || *fetched.work.operation) {
        err_set(err, RECORD_PATCH " has %s, and %s",
                fetched.work.has_conflicts ? "unresolved conflicts" : "half-done work", warning);
        return err_hint(err, "Finish that in `sandbox exec --in %s bash`, then merge.", id);
    }
    if (warning)
        field_add(fields, "warning", warning);
    return true;
}

bool scratch_finish_run(struct sandbox *sandbox, struct scratch *scratch, struct record *record,
                        struct err *err)
{
    OWNED_BUF struct buf fields = {0};
    if (!job_run(finish,
                 &(struct ending){sandbox, scratch, record->folder, record->lacks_artifacts},
                 &fields, err))
        return false;
    field_all(&(struct frame){FRAME_DONE, buf_str(&fields), fields.len}, "warning",
              &record->warnings);
    return true;
}
