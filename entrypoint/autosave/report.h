/* What changed since the sandbox started, and the files that tell it.
 *
 * Text is filtered twice. First each field and each side of a diff, whole and unencoded, where a
 * secret is easiest to recognise. Then what is made of them, for a secret that only its context
 * gives away. The second pass must not break quoting, so summary.md and replay.sh take it a piece
 * at a time, and a piece that it alters is quoted anew or left out. */
#pragma once

#include "entrypoint/autosave/kind.h"

struct section {
    const struct kind *kind;
    struct changes changes;
    char *error; /* why its store could not be read this time, or NULL */
};

struct report {
    const char *login;
    const char *started;
    struct redactor *redactor;
    struct section *sections; /* one for each kind */
    struct history history;
};
#define OWNED_REPORT CLEANUP(report_free)
void report_free(struct report *report);

void report_filter(struct report *report); /* the first pass */

void report_add_content(struct buf *out, const struct report *report); /* "1 crate, 2 commands" */

void diff_write(const struct report *report, const struct section *section, struct buf *out);
void summary_write(const struct report *report, struct buf *out);
void replay_write(const struct report *report, struct buf *out); /* nothing, if it has no command */

/* This boot's one folder in the inbox. A save publishes a new folder with a rename, and then takes
 * back the one before it, unless somebody has touched that. It needs no more than POSIX's rename,
 * and a kill at any point is put right by the next call. */

struct saved_file {
    char *name;
    struct buf content;
};

struct saved_files {
    struct saved_file *items;
    size_t count;
};
#define OWNED_SAVED_FILES CLEANUP(saved_files_free)
void saved_files_free(struct saved_files *files);

/* Takes over the content. A file with none is left out. */
void saved_files_add(struct saved_files *files, const char *name, struct buf *content);

/* Makes the folder hold these files; with none, there is no folder. Sets `wrote` and `folder`. */
bool inbox_update(const struct autosave *autosave, int state, const struct saved_files *files,
                  struct autosave_result *result, struct err *err);
