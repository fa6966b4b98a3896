/* Finding runs, and telling whether one is alive. */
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

/* For a run whose recorder has died, perhaps just before or after it added the event. */
static bool add_missing_event(const struct record *record, const char *type)
{
    const char *workspace = record_text(record, "WORKSPACE");
    OWNED_FD int log = *workspace ? events_lock(workspace, ERR_IGNORED) : -1;
    return !*workspace || (log >= 0 && (events_have(log, type, record->id) ||
                                        record_add_event(record, log, type, ERR_IGNORED)));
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
    (void)add_missing_event(record, EVENT_RUN_STARTED);
    if (!record_finish(record, err))
        return false;
    if (!record->lacks_event)
        run_lock_release(record->id);
    return true;
}

bool run_can_be_adopted(const char *id)
{
    OWNED char *path = state_path(RUN_ADOPT_KIND, id);
    return file_exists(AT_FDCWD, path);
}

static bool start_adopter(const char *id)
{
    enum {
        ADOPTIONS_MAX = 10
    };
    OWNED char *program = platform_own_path();
    OWNED_JSON json_t *state = NULL;
    (void)state_load(RUN_ADOPT_KIND, id, &state, ERR_IGNORED);
    int64_t count = json_count_at(state, "adoptions") + 1;
    json_object_set_new(state, "adoptions", json_integer(count));
    if (!state || count > ADOPTIONS_MAX || !program ||
        !state_save(RUN_ADOPT_KIND, id, state, ERR_IGNORED)) {
        state_delete(RUN_ADOPT_KIND, id);
        return false;
    }
    OWNED char *path = fifo_path(id);
    OWNED_FD int fifo = file_exists(AT_FDCWD, path) ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC)
                                                    : run_lock_acquire(id, ERR_IGNORED);
    pid_t child = fifo < 0 ? -1 : proc_fork_daemon(fifo);
    if (child != 0)
        return child > 0;
    execl(program, program, RUN_ADOPT_OPTION, id, NULL);
    _exit(1);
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
           (!is_orphan(record) || (!*record_text(record, "OUTCOME") && start_adopter(id)) ||
            finish_orphan(record, err));
}

/* A finished run's FIFO stays until its event is in the log. */
static void release_if_dead(const struct layout *layout, int runs, const char *id)
{
    OWNED_RECORD struct record record = RECORD_NONE;
    OWNED_FD int fifo = open_holder(id);
    if (fifo < 0 && errno == ENXIO && record_open(layout, runs, id, &record, ERR_IGNORED) &&
        add_missing_event(&record, EVENT_RUN_FINISHED))
        run_lock_release(id);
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
            release_if_dead(layout, runs, ids.items[i]);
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
