/* Finding runs, and telling whether one is alive. */
#include "run/record/record.h"

#include "config/state.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static char *fifo_path(const char *id)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/live/%s", state, id);
}

int run_lock_acquire(const char *id, struct err *err)
{
    OWNED char *path = fifo_path(id);
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    if (folder < 0)
        return -1;
    /* For writing too, so that it never reads as ended. */
    int fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fifo < 0)
        err_sys(err, "cannot create %s", path);
    return fifo;
}

void run_lock_release(const char *id)
{
    OWNED char *path = fifo_path(id);
    unlink(path);
}

static int open_holder(const char *id)
{
    OWNED char *path = fifo_path(id);
    return open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

/* False if nobody holds it. */
static bool run_lock_cancel(const char *id, int signal_number)
{
    OWNED_FD int fifo = open_holder(id);
    unsigned char byte = (unsigned char)signal_number;
    return fifo >= 0 && write(fifo, &byte, 1) == 1;
}

/* With no FIFO at all, the recorder may have another state folder than ours. Its lock on the run's
 * folder then tells. That is only the second witness, because a container could hold it too. */
static bool is_locked(const struct record *record)
{
    if (flock(record->folder, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK;
    flock(record->folder, LOCK_UN);
    return false;
}

static bool is_orphan(const struct record *record)
{
    if (record_is_finished(record))
        return false;
    OWNED_FD int fifo = open_holder(record->id);
    return fifo < 0 && (errno == ENXIO || (errno == ENOENT && !is_locked(record))) &&
           !record_is_finished(record);
}

static void note_log_sizes(struct record *record)
{
    for (size_t i = 0; i < COUNT(record_logs); i++) {
        struct stat info;
        if (fstatat(record->folder, record_logs[i].file, &info, AT_SYMLINK_NOFOLLOW) == 0)
            record_set_count(record, record_logs[i].size_name, info.st_size);
        else
            (void)file_write_new(record->folder, record_logs[i].file, &(struct buf){0}, 0600,
                                 ERR_IGNORED);
    }
}

static bool finish_orphan(struct record *record, struct err *err)
{
    /* With an outcome, the recorder died between its last two steps, and the outcome stands. */
    if (!*record_text(record, "OUTCOME")) {
        struct run_result lost = {0};
        OWNED_REDACTOR struct redactor *redactor = redactor_new();
        run_result_set(&lost, OUTCOME_LOST, STATUS_FAILED, "the process that recorded it died");
        record_set_result(record, &lost);
        note_log_sizes(record);
        unlinkat(record->folder, RECORD_SUMMARY, 0);
        (void)summary_write_record(record, redactor, false, err); /* the disk may be full */
    }
    if (!record_finish(record, err))
        return false;
    run_lock_release(record->id);
    return true;
}

bool run_lock_open_record(const struct layout *layout, int runs, const char *id,
                          struct record *record, struct err *err)
{
    if (!record_open(layout, runs, id, record, err))
        return false;
    if (!is_orphan(record)) {
        bool finished_since = !*record_text(record, "OUTCOME") && record_is_finished(record);
        return !finished_since || record_open(layout, runs, id, record, err);
    }
    OWNED_FD int lock = state_lock_within("lost-runs", LOCK_WITHOUT_BUILD_MS, err);
    return lock >= 0 && record_open(layout, runs, id, record, err) &&
           (record_is_finished(record) || finish_orphan(record, err));
}

/* running is optional, and gets the ids of those that go on in container. */
static void check_all(const struct layout *layout, const char *container, struct strs *running)
{
    OWNED char *path = fifo_path("");
    OWNED_FD int folder = dir_open(path, ERR_IGNORED);
    OWNED_FD int runs = -1;
    OWNED_STRS struct strs ids = {0};
    if (folder < 0 || !dir_list(folder, &ids, ERR_IGNORED) ||
        !runs_folder_open(layout, &runs, ERR_IGNORED))
        return;
    for (size_t i = 0; runs >= 0 && i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        if (!run_lock_open_record(layout, runs, ids.items[i], &record, ERR_IGNORED))
            continue;
        if (record_is_finished(&record))
            run_lock_release(record.id);
        else if (running && str_eq(record_text(&record, "CONTAINER"), container))
            strs_add(running, record.id);
    }
}

void run_lock_finish_lost(const struct layout *layout)
{
    check_all(layout, NULL, NULL);
}

void run_lock_list_running(const struct layout *layout, const char *container, struct strs *ids)
{
    check_all(layout, container, ids);
}

#define PRUNED ".pruned-"

enum {
    REFRESH_MS = 25
};

bool runs_open(struct runs *runs, struct err *err)
{
    return layout_load(&runs->layout, NULL, err) &&
           runs_folder_open(&runs->layout, &runs->folder, err);
}

void runs_close(struct runs *runs)
{
    fd_close(&runs->folder);
    layout_free(&runs->layout);
}

static bool is_run(const struct runs *runs, const char *id)
{
    struct stat info;
    return runs->folder >= 0 && isdigit((unsigned char)*id) &&
           !id[strspn(id, "0123456789abcdefTZ-")] &&
           fstatat(runs->folder, id, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
}

bool runs_ids(const struct runs *runs, struct strs *ids, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (runs->folder >= 0 && !dir_list(runs->folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (is_run(runs, names.items[i]))
            strs_add(ids, names.items[i]);
    return true;
}

bool runs_find(const struct runs *runs, const char *name, struct record *record, struct err *err)
{
    OWNED char *path = str_ndup(name, strlen(name) - str_ends(name, "/"));
    if (is_run(runs, path_name(path)))
        return run_lock_open_record(&runs->layout, runs->folder, path_name(path), record, err) ||
               err_context(err, "reading the run %s", path_name(path));
    err_set(err, "there is no run \"%.200s\" in %s", name, runs->layout.inbox);
    err_code(err, CODE_NOT_FOUND);
    return err_hint(err, "`sandbox runs list` shows them.");
}

bool runs_refresh(const struct runs *runs, struct record *record, struct err *err)
{
    OWNED char *id = str_dup(record->id);
    clock_sleep_ms(REFRESH_MS);
    return runs_find(runs, id, record, err);
}

bool runs_await(const struct runs *runs, struct record *record, struct err *err)
{
    while (!*record_text(record, "OUTCOME") || !record_is_finished(record)) {
        bool was_finished = record_is_finished(record);
        if (!runs_refresh(runs, record, err))
            return false;
        if (was_finished && !*record_text(record, "OUTCOME"))
            return err_set(err, "the record in %s is damaged: it has no outcome", record->path);
    }
    return true;
}

bool runs_cancel(const struct runs *runs, struct record *record, struct err *err)
{
    if (run_lock_cancel(record->id, SIGTERM))
        return true;
    if (!runs_refresh(runs, record, err))
        return false;
    if (record_is_finished(record))
        return true;
    err_set(err, "cannot reach the process that records %s", record->id);
    return err_hint(err, "Use the HOME and XDG_STATE_HOME that the run was started with.");
}

static bool ended_by(const struct runs *runs, const char *id, int64_t cutoff_s)
{
    struct stat info;
    OWNED char *marker = path_join(id, RECORD_EXIT_CODE);
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!file_exists(runs->folder, marker))
        (void)runs_find(runs, id, &record, ERR_IGNORED); /* a lost run begins to age */
    return fstatat(runs->folder, marker, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           info.st_mtime <= cutoff_s;
}

bool runs_prune(const struct runs *runs, int64_t age_ms, struct strs *removed, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int lock = state_lock("prune", err);
    if (lock < 0 || (runs->folder >= 0 && !dir_list(runs->folder, &names, err)))
        return false;
    int64_t cutoff_s = (clock_wall_us() / 1000 - age_ms) / 1000;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        /* Renamed first, so that a half-removed run is never taken for a lost one. */
        OWNED char *to_remove = str_fmt("%s%s", str_starts(name, PRUNED) ? "" : PRUNED, name);
        if (is_run(runs, name) && ended_by(runs, name, cutoff_s)) {
            if (renameat(runs->folder, name, runs->folder, to_remove) < 0)
                return err_sys(err, "cannot remove the run %s", name);
            strs_add(removed, name);
        }
        if (!dir_remove_tree(runs->folder, to_remove, err))
            return err_context(err, "removing the run %s", to_remove + strlen(PRUNED));
    }
    return true;
}
