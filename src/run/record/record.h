/* A run's folder in the inbox; docs/runs.md has the format. Containers see it read-only. */
#pragma once

#include "base/buf.h"
#include "config/layout.h"
#include "protocol/run.h"

#define RECORD_COMMAND "command.txt"
#define RECORD_META "meta.env"
#define RECORD_SUMMARY "summary.md"
#define RECORD_EXIT_CODE "exit_code"
#define RECORD_ARTIFACTS "artifacts"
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
};
#define RECORD_NONE ((struct record){.folder = -1})
#define OWNED_RECORD CLEANUP(record_free)

int runs_folder_make(const struct layout *layout, struct err *err);
/* *runs stays -1 if there has been no run yet. */
bool runs_folder_open(const struct layout *layout, int *runs, struct err *err);

char *record_new_id(void);

/* Adds the facts known at the start, and reserves the room that record_finish needs. */
bool record_create(const struct layout *layout, const char *id, const struct run_request *request,
                   const char *login, struct record *record, struct err *err);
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
void record_set_result(struct record *record, const struct run_result *result);
/* room is in bytes. Those that do not fit are counted. */
void record_set_warnings(struct record *record, const struct strs *warnings, size_t room);
void record_get_warnings(const struct record *record, struct strs *warnings);
void record_render_meta(const struct record *record, struct buf *out);
bool record_parse_meta(const struct buf *text, struct record *record, struct err *err);

/* Shows the facts so far to whoever looks at the run. On a full disk they wait for its end. */
void record_save_draft(const struct record *record);

bool record_is_finished(const struct record *record);
/* Publishes meta.env, then exit_code. It works on a full disk. */
bool record_finish(struct record *record, struct err *err);

json_t *record_to_json(const struct record *record);
