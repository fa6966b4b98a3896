#include "run/record/runs.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PRUNED ".pruned-"

enum {
    REFRESH_MS = 25
};

bool runs_open(struct runs *runs, struct err *err)
{
    return layout_load(&runs->layout, err) && runs_folder_open(&runs->layout, &runs->folder, err);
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
    struct err ignored;
    struct stat info;
    OWNED char *marker = path_join(id, RECORD_EXIT_CODE);
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!file_exists(runs->folder, marker))
        (void)runs_find(runs, id, &record, &ignored); /* a lost run begins to age */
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
