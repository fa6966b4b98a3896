/* Operations on the records of runs. */
#include "ops/ops.h"

#include <stdlib.h>
#include <string.h>

enum {
    PIECE_BYTES = 64 << 10
};

static bool check_outcomes(const struct strs *outcomes, struct err *err)
{
    OWNED_STRS struct strs known = {0};
    strs_add(&known, "running");
    for (enum run_outcome outcome = 0; outcome <= OUTCOME_NOT_STARTED; outcome++)
        strs_add(&known, run_outcome_name(outcome));
    OWNED char *all = strs_join(&known, ", ");
    for (size_t i = 0; i < outcomes->count; i++) {
        if (strs_has(&known, outcomes->items[i]))
            continue;
        err_usage(err, "--outcome: \"%.80s\" is no outcome", outcomes->items[i]);
        return err_hint(err, "Give one of %s.", all);
    }
    return true;
}

static bool matches(const struct record *record, const struct runs_filter *filter)
{
    const char *outcome = record_text(record, "OUTCOME");
    OWNED_JSON json_t *labels = record_labels(record);
    return labels_match(labels, &filter->labels) &&
           (!filter->outcomes.count || strs_has(&filter->outcomes, *outcome ? outcome : "running"));
}

bool op_runs_list(struct op *op, const struct runs_filter *filter, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_STRS struct strs ids = {0};
    if (!check_outcomes(&filter->outcomes, err) || !runs_open(&runs, err) ||
        !runs_ids(&runs, &ids, err))
        return false;
    op->result = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        bool is_read = runs_find(&runs, ids.items[i], &record, err);
        if (is_read && matches(&record, filter))
            json_array_append_new(op->result, record_to_json(&record));
        if (!is_read && file_exists(runs.folder, ids.items[i])) {
            log_error(err);
            op->status = ERR_FAILURE;
        }
    }
    if (!json_array_size(op->result))
        op->summary =
            str_fmt("there are no %sruns in %s", ids.count ? "such " : "", runs.layout.inbox);
    return true;
}

bool op_runs_show(struct op *op, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_open_one(run, &runs, &record, err))
        return false;
    op->result = record_to_json(&record);
    return true;
}

/* A waiter keeps only the folder of each run, so that it needs no descriptor for each. */
static json_t *look_at(const char *folder, bool *has_ended, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_open_one(folder, &runs, &record, err))
        return NULL;
    *has_ended = record_is_finished(&record);
    if (*has_ended && !runs_await(&runs, &record, err))
        return NULL;
    return *has_ended ? record_to_json(&record) : json_null();
}

/* Fills records in, and sets *first to the one of them that ended first, if any has. */
static bool poll_runs(const struct strs *folders, json_t *records, size_t *left, json_t **first,
                      struct err *err)
{
    *left = 0;
    for (size_t i = 0; i < folders->count; i++) {
        bool has_ended = false;
        if (json_is_object(json_array_get(records, i)))
            continue;
        OWNED_JSON json_t *record = look_at(folders->items[i], &has_ended, err);
        if (!record)
            return false;
        *left += !has_ended;
        if (!has_ended)
            continue;
        json_array_set(records, i, record);
        if (!*first ||
            strcmp(json_text_at(record, "finished_at"), json_text_at(*first, "finished_at")) < 0)
            *first = record;
    }
    return true;
}

static bool find_folders(const struct strs *names, struct strs *folders, struct err *err)
{
    for (size_t i = 0; i < names->count; i++) {
        OWNED_RUNS struct runs runs = RUNS_NONE;
        OWNED_RECORD struct record record = RECORD_NONE;
        if (!runs_open_one(names->items[i], &runs, &record, err))
            return false;
        strs_add(folders, record.path);
    }
    return true;
}

bool op_runs_wait(struct op *op, const struct wait_request *request, struct err *err)
{
    OWNED_STRS struct strs folders = {0};
    OWNED_JSON json_t *records = json_array();
    json_t *first = NULL;
    int64_t deadline = request->timeout_ms ? clock_ms() + request->timeout_ms : 0;
    op->status = STATUS_FAILED; /* 1 would be taken for the command's own */
    if (!find_folders(request->runs, &folders, err))
        return false;
    for (size_t i = 0; i < folders.count; i++)
        json_array_append_new(records, json_null());
    for (size_t left;; clock_sleep_ms(RUNS_POLL_MS)) {
        if (!poll_runs(&folders, records, &left, &first, err))
            return false;
        if (!left || (first && request->any))
            break;
        if (clock_left_ms(deadline) != 0)
            continue;
        op->status = STATUS_TIMEOUT;
        err_set(err, "the time passed, and %zu run%s on", left, left == 1 ? " goes" : "s go");
        err_code(err, CODE_TIMEOUT);
        return err_transient(err);
    }
    bool is_one = request->any || folders.count == 1;
    op->result = json_incref(is_one ? first : records);
    op->status = is_one ? (int)json_count_at(first, "exit_code") : 0;
    for (size_t i = 0; !is_one && !op->status && i < folders.count; i++)
        op->status = (int)json_count_at(json_array_get(records, i), "exit_code");
    return true;
}

bool op_runs_cancel(struct op *op, const char *run, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_open_one(run, &runs, &record, err))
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

static bool print_range(const struct log_view *view, int64_t *at, int64_t end, int fd,
                        struct err *err)
{
    while (*at < end) {
        OWNED_BUF struct buf piece = {0};
        if (!log_view_read(view, *at, PIECE_BYTES, &piece, err))
            return false;
        if (!piece.len)
            return err_set(err, "the log is shorter than its record says");
        if (!fd_write_all(fd, piece.data, piece.len))
            return err_sys(err, "cannot print the log");
        *at += (int64_t)piece.len;
    }
    return true;
}

/* *at is -1 before the first call. */
static bool print_log(const struct record *record, size_t which, const struct logs_request *request,
                      int64_t *at, struct err *err)
{
    const char *name = record_logs[which].file;
    int fd = request->fds[which];
    OWNED_LOG_VIEW struct log_view view = LOG_VIEW_NONE;
    if (!log_view_open(record, which, &view, err))
        return false;
    if (*at < 0)
        *at = request->lines < 0 ? request->offset : log_view_last_lines(&view, request->lines);
    if (!print_range(&view, at, view.gap, fd, err))
        return false;
    if (view.awaits_tail && !request->follow)
        log_note("%s is cut after byte %lld, by SANDBOX_LOG_LIMIT; its end follows when the run "
                 "has ended",
                 name, (long long)view.gap);
    if (view.is_cut && !view.awaits_tail && *at < view.tail) {
        if (view.tail < view.size && !fd_write_all(fd, RUN_LOG_GAP, strlen(RUN_LOG_GAP)))
            return err_sys(err, "cannot print the log");
        log_note("%s is cut by SANDBOX_LOG_LIMIT: the bytes from %lld to %lld are left out", name,
                 (long long)*at, (long long)view.tail);
        *at = view.tail;
    }
    return print_range(&view, at, view.size, fd, err);
}

bool op_runs_logs(const struct logs_request *request, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    int64_t at[COUNT(record_logs)] = {-1, -1};
    if (!runs_open_one(request->run, &runs, &record, err))
        return false;
    for (bool has_ended = false; runs_refresh(&runs, &record, &has_ended, err);
         clock_sleep_ms(RUNS_POLL_MS)) {
        for (size_t i = 0; i < COUNT(at); i++)
            if (request->fds[i] >= 0 && !print_log(&record, i, request, &at[i], err))
                return false;
        if (has_ended || !request->follow)
            return true;
    }
    return false;
}
