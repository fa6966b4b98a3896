/* A run's folder in the inbox; docs/reference.md has the format. Containers see it read-only. */
#pragma once

#include "config/layout.h"
#include "config/names.h"
#include "protocol/protocol.h"
#include "redact/redact.h"

#include <stdint.h>

#define RECORD_COMMAND "command.txt"
#define RECORD_META "meta.env"
#define RECORD_SUMMARY "summary.md"
#define RECORD_EXIT_CODE "exit_code"
#define RECORD_NETWORK "network.json"
#define RECORD_ARTIFACTS "artifacts"
#define RECORD_PATCH "changes.patch"
#define RECORD_BUNDLE "commits.bundle"
#define RUNS_MARKER ".format"

enum {
    RECORD_WARNINGS_MAX = 64 << 10 /* bytes */
};

struct record_log {
    const char *file;
    const char *size_name; /* in meta.env: how much the command wrote, kept or not */
};
extern const struct record_log record_logs[2]; /* stdout, then stderr */

struct record {
    char *id;
    char *path;
    int folder;
    struct strs meta;     /* NAME=VALUE, in the order of meta.env */
    struct strs warnings; /* to record and print once the run has ended */
    bool lacks_artifacts; /* some that matched are only in the sandbox */
    bool lacks_event;     /* record_finish could not add it */
};
#define RECORD_NONE ((struct record){.folder = -1})
#define OWNED_RECORD CLEANUP(record_free)

int runs_folder_make(const struct layout *layout, struct err *err);
/* *runs stays -1 if there has been no run yet. */
bool runs_folder_open(const struct layout *layout, int *runs, struct err *err);

char *record_new_id(void);

/* Adds the facts known at the start, and reserves the room that record_finish needs. */
bool record_create(const struct layout *layout, const char *id, const struct run_request *request,
                   struct record *record, struct err *err);
void record_discard(const struct layout *layout, struct record *record);

/* Reads meta.env, or the facts from the start if the run has not finished. */
bool record_open(const struct layout *layout, int runs, const char *id, struct record *record,
                 struct err *err);
void record_free(struct record *record);

const char *record_text(const struct record *record, const char *name); /* "" if it is missing */
int64_t record_count(const struct record *record, const char *name);
/* Where the gap is in a log that has a head and a tail; else 0. */
int64_t record_log_gap(const struct record *record, size_t which);
void record_set(struct record *record, const char *name, const char *value);
void record_set_count(struct record *record, const char *name, int64_t value);
void record_set_json(struct record *record, const char *name, json_t *value);
json_t *record_labels(const struct record *record);
void record_set_result(struct record *record, const struct run_result *result);
/* room is in bytes. Those that do not fit are counted. */
void record_set_warnings(struct record *record, const struct strs *warnings, size_t room);
void record_get_warnings(const struct record *record, struct strs *warnings);
void record_render_meta(const struct record *record, struct buf *out);
bool record_parse_meta(const struct buf *text, struct record *record, struct err *err);

/* Shows the facts so far to whoever looks at the run. On a full disk they wait for its end. */
void record_save_draft(const struct record *record);

bool record_is_finished(const struct record *record);
/* Publishes meta.env, then exit_code with its event. It works on a full disk. */
bool record_finish(struct record *record, struct err *err);
/* Adds its event to the workspace's log, whose lock the caller has. */
bool record_add_event(const struct record *record, int log, const char *type, struct err *err);

json_t *record_network(const struct record *record); /* NULL for a run with no gate */
json_t *record_to_json(const struct record *record);

/* One of a run's two logs. Past its limit it has the output's head, a line that marks the gap, and
 * the output's tail, and still no more bytes than the limit. */

#define RUN_LOG_GAP "\n[sandbox: output past SANDBOX_LOG_LIMIT is left out here]\n"

struct run_log {
    int file;
    int64_t limit;
    int64_t size;    /* of the output, kept or not */
    struct buf tail; /* ends with what is to follow the gap */
    bool is_dirty;   /* the file lacks some of that */
};
#define RUN_LOG(bytes) ((struct run_log){.file = -1, .limit = (bytes)})

/* These leave the cause of a failure in errno. */
bool run_log_add(struct run_log *log, const char *bytes, size_t length);
bool run_log_write_tail(struct run_log *log); /* in place, so it needs no room on the disk */

void run_log_close(struct run_log *log);

/* Where the gap starts in a log that passed this limit. A tiny one has only its head. */
int64_t run_log_head_size(int64_t limit);

/* A log for reading, as it is at one moment. Offsets count the bytes that the command wrote, so
 * they stay the same when the log is cut. */
struct log_view {
    int file;          /* -1 if a run that is just starting has none yet */
    int64_t size;      /* so far as it is known */
    int64_t gap, tail; /* what lies between these is left out; both are size if nothing is */
    bool is_cut;
    bool
        awaits_tail; /* it is cut, and where the tail starts is known only when the run has ended */
};
#define LOG_VIEW_NONE ((struct log_view){.file = -1})
#define OWNED_LOG_VIEW CLEANUP(log_view_close)

bool log_view_open(const struct record *record, size_t which, struct log_view *view,
                   struct err *err);
void log_view_close(struct log_view *view);
/* Adds up to `most` bytes from an offset that is not in the gap. It stops at the gap. */
bool log_view_read(const struct log_view *view, int64_t from, size_t most, struct buf *out,
                   struct err *err);
int64_t log_view_last_lines(const struct log_view *view, int64_t count); /* where they start */

/* Whether a run is alive. Its recorder holds a FIFO open, where no container can reach it. The
 * kernel closes it however the recorder ends, and a byte written to it cancels the run. */

int run_lock_acquire(const char *id, struct err *err);   /* before the run's folder exists */
void run_lock_release(const char *id);                   /* after its exit_code does */
bool run_lock_cancel(const char *id, int signal_number); /* false if nobody holds it */

/* Opens a run's record. If it has no holder and no exit_code, it is first finished as lost. */
bool run_lock_open_record(const struct layout *layout, int runs, const char *id,
                          struct record *record, struct err *err);

/* A detached run in a pod outlives its recorder. Whoever finds it without one starts another, with
 * RUN_ADOPT_OPTION, the run's id, and its lock as PROC_KEPT_FD. */
#define RUN_ADOPT_OPTION "--adopt-run"
#define RUN_ADOPT_KIND "detached" /* among the host's state: what that recorder has to know */
bool run_can_be_adopted(const char *id);

/* Finishes, as lost, the workspace's runs whose recorders have died. It does not read finished
 * ones. */
void run_lock_finish_lost(const struct layout *layout);

/* Adds the ids of the workspace's runs whose commands have started in that container. */
void run_lock_list_running(const struct layout *layout, const char *container, struct strs *ids);

/* The workspace's recorded runs, as `sandbox runs` sees them. */

enum {
    RUNS_POLL_MS = 25
};

struct runs {
    struct layout layout;
    int folder; /* -1 if there has been no run */
};
#define RUNS_NONE ((struct runs){.folder = -1})
#define OWNED_RUNS CLEANUP(runs_close)

bool runs_open(struct runs *runs, struct err *err);
void runs_close(struct runs *runs);

bool runs_ids(const struct runs *runs, struct strs *ids, struct err *err); /* oldest first */

/* name is a run's id, its name, or the start of its id. */
bool runs_find(const struct runs *runs, const char *name, struct record *record, struct err *err);
/* runs_open and runs_find. name may also be a run's folder, of any workspace. */
bool runs_open_one(const char *name, struct runs *runs, struct record *record, struct err *err);

/* Looks at the run again. *has_ended is true once the record in memory is the final one. */
bool runs_refresh(const struct runs *runs, struct record *record, bool *has_ended, struct err *err);
bool runs_await(const struct runs *runs, struct record *record, struct err *err);

/* Asks the run's recorder to end it, and does not wait. */
bool runs_cancel(const struct runs *runs, struct record *record, struct err *err);

/* Removes the runs that finished longer ago than age_ms, and adds their ids to removed. */
bool runs_prune(const struct runs *runs, int64_t age_ms, struct strs *removed, struct err *err);

/* A run's summary.md: filtered, and safe to paste where Markdown is shown. */

/* The output is shown only if the redactor knows the sandbox's credentials. */
bool summary_write_record(const struct record *record, struct redactor *redactor, bool show_output,
                          struct err *err);

/* One sentence on how the run ended. */
char *summary_sentence(const struct run_result *result);
