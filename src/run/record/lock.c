/* The run lock: a FIFO that a run's recorder holds, which tells whether the run is alive. */
#include "run/record/record.h"

#include "config/state.h"
#include "events/events.h"
#include "os/os.h"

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

bool run_lock_cancel(const char *id, int signal_number)
{
    OWNED_FD int fifo = open_holder(id);
    unsigned char byte = (unsigned char)signal_number;
    return fifo >= 0 && write(fifo, &byte, 1) == 1;
}

/* With no FIFO at all, the recorder may have another state folder than ours. Its lock on the run's
 * folder then tells. That is only a fallback, because a container could hold it too. */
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
