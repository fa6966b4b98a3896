#include "cli/command.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/parse.h"
#include "cli/output.h"
#include "run/record/runs.h"

#include <unistd.h>

static const struct option follow = {"follow", 'f', NULL, "Keep printing until the run ends"};
static const struct option older_than = {"older-than", 0, "DURATION",
                                         "How long ago they must have ended; required"};

static bool list(const struct args *args, int *status, struct err *err)
{
    static const struct column columns[] = {
        {"RUN", "run_id"},     {"OUTCOME", "outcome"}, {"STATUS", "exit_code"},
        {"MS", "duration_ms"}, {"COMMAND", "command"},
    };
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_STRS struct strs ids = {0};
    OWNED_JSON json_t *rows = json_array();
    if (!runs_open(&runs, err) || !runs_ids(&runs, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        if (runs_find(&runs, ids.items[i], &record, err)) {
            json_array_append_new(rows, record_to_json(&record));
        } else if (file_exists(runs.folder, ids.items[i])) {
            log_error(err);
            *status = ERR_FAILURE;
        }
    }
    if (args_has(args, &option_json))
        print_json(rows);
    else if (ids.count)
        print_table(rows, columns, COUNT(columns));
    else
        log_note("there are no runs in %s", runs.layout.inbox);
    return true;
}

static void print_record(const struct args *args, const struct record *record)
{
    OWNED_JSON json_t *object = record_to_json(record);
    if (args_has(args, &option_json)) {
        print_json(object);
        return;
    }
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        OWNED_BUF struct buf text = {0};
        for (size_t i = 0; i < json_array_size(value); i++)
            print_line("%-14s %s", key, json_string_value(json_array_get(value, i)));
        if (!json_is_string(value))
            buf_add_json(&text, value, 0);
        if (!json_is_null(value) && !json_is_array(value))
            print_line("%-14s %s", key, text.len ? text.data : json_string_value(value));
    }
}

static bool open_named(const struct args *args, struct runs *runs, struct record *record,
                       struct err *err)
{
    return runs_open(runs, err) && runs_find(runs, args->operands.items[0], record, err);
}

static bool show(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_named(args, &runs, &record, err))
        return false;
    print_record(args, &record);
    return true;
}

static bool copy_log(const struct record *record, size_t which, off_t *offset, struct err *err)
{
    OWNED_FD int file = file_open_beneath(record->folder, record_logs[which].file, err);
    if (file < 0)
        return !record_is_finished(record); /* a run that is just starting has none yet */
    char chunk[64 << 10];
    for (ssize_t got; (got = pread(file, chunk, sizeof chunk, *offset)) != 0; *offset += got)
        if (got < 0 || !fd_write_all(which ? STDERR_FILENO : STDOUT_FILENO, chunk, (size_t)got))
            return err_sys(err, "cannot print %s", record_logs[which].file);
    return true;
}

static bool logs(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    off_t offsets[2] = {0};
    for (bool ok = open_named(args, &runs, &record, err); ok;
         ok = runs_refresh(&runs, &record, err)) {
        bool last = record_is_finished(&record) || !args_has(args, &follow);
        if (last && !*record_text(&record, "OUTCOME") && record_is_finished(&record) &&
            !runs_refresh(&runs, &record, err)) /* it ended just now */
            return false;
        for (size_t i = 0; last && i < COUNT(offsets); i++) {
            off_t gap = record_log_gap(&record, i);
            if (gap && offsets[i] > gap) /* the tail has replaced what was printed from there */
                offsets[i] = gap;
        }
        if (!copy_log(&record, 0, &offsets[0], err) || !copy_log(&record, 1, &offsets[1], err))
            return false;
        if (last)
            return true;
    }
    return false;
}

static bool wait_for(const struct args *args, int *status, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_named(args, &runs, &record, err) || !runs_await(&runs, &record, err))
        return false;
    OWNED_STRS struct strs warnings = {0};
    record_get_warnings(&record, &warnings);
    if (args_has(args, &option_json))
        print_record(args, &record);
    else
        for (size_t i = 0; i < warnings.count; i++)
            log_warning("%s", warnings.items[i]);
    *status = (int)record_count(&record, "EXIT_CODE");
    return true;
}

static bool cancel(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!open_named(args, &runs, &record, err))
        return false;
    if (record_is_finished(&record))
        log_note("the run had already ended");
    else if (!runs_cancel(&runs, &record, err))
        return false;
    if (!runs_await(&runs, &record, err))
        return false;
    if (args_has(args, &option_json))
        print_record(args, &record);
    else
        print_line("%s: %s", record.id, record_text(&record, "OUTCOME"));
    return true;
}

static bool prune(const struct args *args, int *status, struct err *err)
{
    (void)status;
    const char *age = args_last(args, &older_than);
    int64_t age_ms;
    if (!age || !parse_duration(age, &age_ms)) {
        err_usage(err, "runs prune needs --older-than with a duration");
        return err_hint(err, "Write one such as 90s, 2h or 7d.");
    }
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_STRS struct strs removed = {0};
    if (!runs_open(&runs, err) || !runs_prune(&runs, age_ms, &removed, err))
        return false;
    OWNED_JSON json_t *result = json_pack("{s:o}", "removed", json_from_strs(&removed));
    if (args_has(args, &option_json))
        print_json(result);
    else
        print_line("removed %zu run%s", removed.count, removed.count == 1 ? "" : "s");
    return true;
}

const struct command cmd_runs = {
    .name = "runs",
    .summary = "Work with recorded runs; alone, list them",
    .details = "An ID is a run's id, or its folder as run-headless printed it.\n",
    .options = OPTIONS(&option_json),
    .run = list,
};

const struct command cmd_runs_list = {
    .name = "runs list",
    .summary = "List the runs, oldest first",
    .options = OPTIONS(&option_json),
    .run = list,
};

#define ON_ONE_RUN .operands = "ID", .least = 1, .most = 1

const struct command cmd_runs_show = {
    .name = "runs show",
    .summary = "Show a run's record",
    .options = OPTIONS(&option_json),
    ON_ONE_RUN,
    .run = show,
};

const struct command cmd_runs_logs = {
    .name = "runs logs",
    .summary = "Print a run's stdout and stderr on your own",
    .options = OPTIONS(&follow),
    ON_ONE_RUN,
    .run = logs,
};

const struct command cmd_runs_wait = {
    .name = "runs wait",
    .summary = "Wait for a run, and exit with its status",
    .options = OPTIONS(&option_json),
    ON_ONE_RUN,
    .run = wait_for,
};

const struct command cmd_runs_cancel = {
    .name = "runs cancel",
    .summary = "End a run's whole process tree, and wait for its record",
    .options = OPTIONS(&option_json),
    ON_ONE_RUN,
    .run = cancel,
};

const struct command cmd_runs_prune = {
    .name = "runs prune",
    .summary = "Remove finished runs that are older than a duration",
    .options = OPTIONS(&older_than, &option_json),
    .run = prune,
};
