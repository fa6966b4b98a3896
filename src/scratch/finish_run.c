/* The end of `run-headless --scratch`: its work goes into the run's folder. */
#include "scratch/scratch.h"

#include "egress/egress.h"
#include "scratch/bundle.h"

enum {
    CAUTIONS_MAX = 20,
};

struct run_end {
    struct sandbox *sandbox;
    struct scratch *scratch;
    int folder;
    bool lacks_artifacts, keeps;
};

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
static bool keep_sandbox(const struct run_end *self, bool is_idle)
{
    if (!scratch_load(self->scratch->id, self->scratch, ERR_IGNORED) || !self->scratch->state)
        return false;
    scratch_set(self->scratch, "run", NULL);
    (void)scratch_save(self->scratch, ERR_IGNORED);
    if (!is_idle)
        return true;
    (void)sandbox_stop(self->sandbox, 1, ERR_IGNORED);
    (void)gate_stop(self->sandbox, ERR_IGNORED);
    return true;
}

/* Saves the commits, and names what would still be lost with the sandbox. */
static char *save_rest(const struct run_end *self, struct fetched_work *fetched, const char *busy,
                       struct buf *fields)
{
    OWNED_STRS struct strs lacking = {0};
    work_list_beyond_patch(&fetched->staging, &fetched->work, &lacking);
    if (fetched->is_last_collected)
        strs_add(&lacking, "what was done after the last collection, since its pod is lost");
    if (*busy)
        strs_addf(&lacking, "what may still be written (%.300s)", busy);
    field_add_count(fields, "is_complete", !lacking.count);
    struct err err;
    if (work_is_finished(&fetched->work, &err) &&
        !bundle_save_work(self->sandbox, self->scratch, fetched, self->folder, RECORD_BUNDLE, &err))
        strs_addf(&lacking, "its commits, of which there is no " RECORD_BUNDLE " (%.300s)",
                  err.text);
    if (self->lacks_artifacts)
        strs_add(&lacking, "artifacts that were not copied out");
    return strs_join(&lacking, "; ");
}

static bool finish_run(void *context, struct buf *fields, struct err *err)
{
    const struct run_end *self = context;
    const char *id = self->scratch->id;
    OWNED_CONN struct conn closed = CONN_CLOSED;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    bool is_closed = scratch_close(self->sandbox, self->scratch, &closed, err);
    OWNED char *busy = str_dup(is_closed ? "" : err->text);
    if (!scratch_fetch_work(self->sandbox, self->scratch, &fetched, err) ||
        !work_save(self->folder, RECORD_PATCH, work_write_patch, &fetched, err)) {
        if (err->code == CODE_LOST) {
            (void)keep_sandbox(self, false);
            return err_context(err, "there is no " RECORD_PATCH);
        }
        if (!keep_sandbox(self, is_closed))
            return err_set(err, "there is no " RECORD_PATCH ": the scratch sandbox was destroyed");
        err_context(err, "there is no " RECORD_PATCH ", and the scratch sandbox %s was kept", id);
        return err_hint(err, "Look with `sandbox exec --in %s bash` or `sandbox scratch diff %s`.",
                        id, id);
    }
    add_cautions(&fetched, fields);
    OWNED char *lacking = save_rest(self, &fetched, busy, fields);
    OWNED char *warning = NULL;
    if (*lacking) {
        (void)keep_sandbox(self, is_closed);
        warning =
            str_fmt("the scratch sandbox %s was kept, for what " RECORD_PATCH " lacks: %.1500s", id,
                    lacking);
    } else if (self->keeps) {
        (void)keep_sandbox(self, is_closed);
    } else if (!scratch_remove(self->sandbox, self->scratch, &fetched.conn, err)) {
        warning = str_fmt("%s; `sandbox scratch destroy %s` tries again", err->text, id);
    }
    if (fetched.is_last_collected)
        return err_set(err, "%s", warning);
    if (fetched.work.has_conflicts || *fetched.work.operation) {
        err_set(err, RECORD_PATCH " has %s, and %s",
                fetched.work.has_conflicts ? "unresolved conflicts" : "half-done work", warning);
        return err_hint(err, "Finish that in `sandbox exec --in %s bash`, then merge.", id);
    }
    if (warning)
        field_add(fields, "warning", warning);
    return true;
}

bool scratch_finish_run(struct sandbox *sandbox, struct scratch *scratch, bool keep,
                        struct record *record, struct err *err)
{
    OWNED_BUF struct buf fields = {0};
    bool ok =
        job_run(finish_run,
                &(struct run_end){sandbox, scratch, record->folder, record->lacks_artifacts, keep},
                &fields, err);
    struct frame report = {FRAME_DONE, buf_str(&fields), fields.len};
    field_all(&report, "warning", &record->warnings);
    record_set_count(record, "PATCH_COMPLETE", field_count(&report, "is_complete"));
    record_set_count(record, "SCRATCH_KEPT", scratch_exists(scratch->id));
    return ok;
}
