#include "run/record/lock.h"

#include "base/fs.h"
#include "base/path.h"
#include "run/record/summary.h"

#include <errno.h>
#include <fcntl.h>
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
        struct err ignored;
        struct stat info;
        if (fstatat(record->folder, record_logs[i].file, &info, AT_SYMLINK_NOFOLLOW) == 0)
            record_set_count(record, record_logs[i].size_name, info.st_size);
        else
            (void)file_write_new(record->folder, record_logs[i].file, &(struct buf){0}, 0600,
                                 &ignored);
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
    struct err ignored;
    OWNED char *path = fifo_path("");
    OWNED_FD int folder = dir_open(path, &ignored);
    OWNED_FD int runs = -1;
    OWNED_STRS struct strs ids = {0};
    if (folder < 0 || !dir_list(folder, &ids, &ignored) ||
        !runs_folder_open(layout, &runs, &ignored))
        return;
    for (size_t i = 0; runs >= 0 && i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        if (!run_lock_open_record(layout, runs, ids.items[i], &record, &ignored))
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
