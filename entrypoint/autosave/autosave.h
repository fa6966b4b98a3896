/* Autosave: what changed since the sandbox started, written to the inbox with secrets removed.
 * PID 1 makes each call in a fresh child that runs as the sandbox's user, one at a time, so all
 * state between calls lives in files. */
#pragma once

#include "entrypoint/process/process.h"
#include "redact/redact.h"

struct autosave {
    const char *root;  /* prefix of the system's own paths: "" except in tests */
    const char *home;  /* PATH_HOME */
    const char *inbox; /* PATH_INBOX */
    const char *state; /* PATH_AUTOSAVE: on a tmpfs, so nothing unfiltered reaches a disk */
    const char *login;
    const struct strs *env;    /* NAME=VALUE, as every command starts with */
    struct redactor *redactor; /* knows the piped credentials; unused by autosave_begin */
};

struct autosave_result {
    bool wrote;         /* false: nothing is new since the last save */
    struct buf folder;  /* the name of this boot's folder in the inbox; empty if there is none */
    struct buf content; /* what it holds: "2 apt packages, 1 variable, 14 commands" */
};

/* Takes the snapshot that later saves compare with. No command starts before it returns. */
bool autosave_begin(const struct autosave *autosave, struct err *err);
bool autosave_now(const struct autosave *autosave, struct autosave_result *result, struct err *err);

/* Runs autosave as the user, one save at a time, and never for longer than a limit. */

bool autosave_runner_begin(struct user user, struct err *err);

/* Adds the fields of a DONE frame to report: wrote, folder and content. */
bool autosave_runner_save(struct user user, struct buf *report, struct err *err);

/* Saves, and prints the result for the container's log and an attached host. */
void autosave_runner_save_and_print(struct user user, bool even_if_unchanged);
