/* What a stay changed, and the files that tell it.
 *
 * Text is filtered twice. First each field and each side of a diff, whole and unencoded, where a
 * secret is easiest to recognise. Then what is made of them, for a secret that only its context
 * gives away. The second pass must not break quoting, so summary.md and replay.sh take it a piece
 * at a time, and a piece that it alters is quoted anew or left out. */
#pragma once

#include "entrypoint/autosave/kind.h"
#include "entrypoint/autosave/shells.h"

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
/* The second pass: appends the text, filtered, and returns whether it came through unchanged. */
bool report_redact(const struct report *report, const char *text, struct buf *out);

/* These are printable, and on one line. */
void report_add_item(struct buf *out, const struct kind *kind, const struct item *item);
void report_add_content(struct buf *out, const struct report *report); /* "1 crate, 2 commands" */

void diff_write(const struct report *report, const struct section *section, struct buf *out);
void summary_write(const struct report *report, struct buf *out);
void replay_write(const struct report *report, struct buf *out); /* nothing, if it has no command */
