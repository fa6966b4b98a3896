/* Operations on the records of runs. */
#include "ops/ops.h"

#include <unistd.h>

bool op_runs_list(struct op *op, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_STRS struct strs ids = {0};
    if (!runs_open(&runs, err) || !runs_ids(&runs, &ids, err))
        return false;
    op->result = json_array();
    op->summary = ids.count ? NULL : str_fmt("there are no runs in %s", runs.layout.inbox);
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        if (runs_find(&runs, ids.items[i], &record, err)) {
            json_array_append_new(op->result, record_to_json(&record));
        } else if (file_exists(runs.folder, ids.items[i])) {
            log_error(err);
            op->status = ERR_FAILURE;
        }
    }
    return true;
}

static bool open_run(const char *run, struct runs *runs, struct record *record, struct err *err)
{
    return runs_open(runs, err) && runs_find(runs, run, record, err);
}

bool op_runs_show(struct op *op, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_run(run, &runs, &record, err))
        return false;
    op->result = record_to_json(&record);
    return true;
}

bool op_runs_wait(struct op *op, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_run(run, &runs, &record, err) || !runs_await(&runs, &record, err))
        return false;
    op->result = record_to_json(&record);
    op->status = (int)record_count(&record, "EXIT_CODE");
    return true;
}

bool op_runs_cancel(struct op *op, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_run(run, &runs, &record, err))
        return false;
    if (record_is_finished(&record))
        log_note("the run had already ended");
    else if (!runs_cancel(&runs, &record, err))
        return false;
    if (!runs_await(&runs, &record, err))
        return false;
    op->result = record_to_json(&record);
    op->summary = str_fmt("%s: %s", record.id, record_text(&record, "OUTCOME"));
    return true;
}

bool op_runs_prune(struct op *op, int64_t age_ms, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_STRS struct strs removed = {0};
    if (!runs_open(&runs, err) || !runs_prune(&runs, age_ms, &removed, err))
        return false;
    op->result = json_pack("{s:o}", "removed", json_from_strs(&removed));
    op->summary = str_fmt("removed %zu run%s", removed.count, removed.count == 1 ? "" : "s");
    return true;
}

static bool copy_log(const struct record *record, size_t which, int fd, off_t *offset,
                     struct err *err)
{
    OWNED_FD int file = file_open_beneath(record->folder, record_logs[which].file, err);
    if (file < 0)
        return !record_is_finished(record); /* a run that is just starting has none yet */
    char chunk[64 << 10];
    for (ssize_t got; (got = pread(file, chunk, sizeof chunk, *offset)) != 0; *offset += got)
        if (got < 0 || !fd_write_all(fd, chunk, (size_t)got))
            return err_sys(err, "cannot print %s", record_logs[which].file);
    return true;
}

bool op_runs_logs(const char *run, bool follow, const int fds[2], struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    off_t offsets[2] = {0};
    for (bool ok = open_run(run, &runs, &record, err); ok; ok = runs_refresh(&runs, &record, err)) {
        bool last = record_is_finished(&record) || !follow;
        if (last && !*record_text(&record, "OUTCOME") && record_is_finished(&record) &&
            !runs_refresh(&runs, &record, err)) /* it ended just now */
            return false;
        for (size_t i = 0; last && i < COUNT(offsets); i++) {
            off_t gap = record_log_gap(&record, i);
            if (gap && offsets[i] > gap) /* the tail has replaced what was printed from there */
                offsets[i] = gap;
        }
        if (!copy_log(&record, 0, fds[0], &offsets[0], err) ||
            !copy_log(&record, 1, fds[1], &offsets[1], err))
            return false;
        if (last)
            return true;
    }
    return false;
}
