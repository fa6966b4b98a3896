/* Finding runs, waiting for them, and pruning them. */
#include "run/record/record.h"

#include "config/state.h"
#include "events/events.h"
#include "os/os.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRUNED ".pruned-"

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

static bool open_by_id(const struct runs *runs, const char *id, struct record *record,
                       struct err *err)
{
    return run_lock_open_record(&runs->layout, runs->folder, id, record, err) ||
           err_context(err, "reading the run %s", id);
}

static bool no_such_run(const struct runs *runs, const char *name, struct err *err)
{
    err_set(err, "there is no run \"%.200s\" in %s", name, runs->layout.inbox);
    err_code(err, CODE_NOT_FOUND);
    return err_hint(err, "`sandbox runs list` shows them.");
}

bool runs_find(const struct runs *runs, const char *name, struct record *record, struct err *err)
{
    if (is_run(runs, name))
        return open_by_id(runs, name, record, err);
    struct name_file named = name_read(runs->layout.inbox, name);
    if (is_run(runs, named.id))
        return open_by_id(runs, named.id, record, err);
    OWNED_STRS struct strs ids = {0};
    bool is_ambiguous;
    if (isdigit((unsigned char)*name) && runs->folder >= 0 && !dir_list(runs->folder, &ids, err))
        return false;
    const char *id = id_by_prefix(&ids, name, &is_ambiguous, err);
    if (id && is_run(runs, id))
        return open_by_id(runs, id, record, err);
    return !is_ambiguous && no_such_run(runs, name, err);
}

/* A folder needs no settings, so it is found from anywhere. */
static bool open_by_folder(const char *path, struct runs *runs)
{
    OWNED char *absolute = env_absolute(path, NULL);
    OWNED char *real = path_resolve(absolute, NULL, ERR_IGNORED);
    OWNED char *parent = real ? path_parent(real) : NULL;
    if (!parent || !str_eq(path_name(parent), RUNS_FOLDER) || !path_is_dir(real))
        return false;
    runs->layout.inbox = arena_keep(&runs->layout.arena, path_parent(parent));
    runs->folder = dir_open(parent, ERR_IGNORED);
    return true;
}

bool runs_open_one(const char *name, struct runs *runs, struct record *record, struct err *err)
{
    OWNED char *path = str_ndup(name, strlen(name) - str_ends(name, "/"));
    if (!(strchr(path, '/') && open_by_folder(path, runs)) && !runs_open(runs, err))
        return false;
    return runs_find(runs, path_name(path), record, err);
}

bool runs_refresh(const struct runs *runs, struct record *record, bool *has_ended, struct err *err)
{
    OWNED char *id = str_dup(record->id);
    bool was_finished = record_is_finished(record);
    if (!is_run(runs, id))
        return no_such_run(runs, id, err);
    if (!open_by_id(runs, id, record, err))
        return false;
    *has_ended = *record_text(record, "OUTCOME") && record_is_finished(record);
    return *has_ended || !was_finished ||
           err_set(err, "the record in %s is damaged: it has no outcome", record->path);
}

bool runs_await(const struct runs *runs, struct record *record, struct err *err)
{
    for (bool has_ended = false; runs_refresh(runs, record, &has_ended, err);
         clock_sleep_ms(RUNS_POLL_MS))
        if (has_ended)
            return true;
    return false;
}

bool runs_cancel(const struct runs *runs, struct record *record, struct err *err)
{
    bool has_ended = false;
    if (run_lock_cancel(record->id, SIGTERM))
        return true;
    clock_sleep_ms(RUNS_POLL_MS);
    if (!runs_refresh(runs, record, &has_ended, err))
        return false;
    if (has_ended || run_lock_cancel(record->id, SIGTERM)) /* a new recorder may have taken over */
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
    run_lock_finish_lost(&runs->layout);
    int64_t cutoff_s = (clock_wall_us() / 1000 - age_ms) / 1000;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        /* Renamed first, so that a half-removed run is never taken for a lost one. */
        OWNED char *to_remove = str_fmt("%s%s", str_starts(name, PRUNED) ? "" : PRUNED, name);
        if (is_run(runs, name) && ended_by(runs, name, cutoff_s)) {
            OWNED_RECORD struct record record = RECORD_NONE;
            (void)record_open(&runs->layout, runs->folder, name, &record, ERR_IGNORED);
            if (renameat(runs->folder, name, runs->folder, to_remove) < 0)
                return err_sys(err, "cannot remove the run %s", name);
            name_remove(runs->layout.inbox, record_text(&record, "NAME"), name);
            strs_add(removed, name);
        }
        if (!dir_remove_tree(runs->folder, to_remove, err))
            return err_context(err, "removing the run %s", to_remove + strlen(PRUNED));
    }
    return true;
}
