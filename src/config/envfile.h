/* The syntax of a settings file: its NAME=value lines, and the quotes, words and variables of a
 * value. */
#pragma once

#include "base/base.h"

enum {
    ENVFILE_MAX = 256 << 10,
    ENVFILE_ENTRIES_MAX = 2000
};

struct envfile_entry {
    const char *name;
    const char *raw;
    const char *file; /* NULL for the environment */
    int line;
    size_t from, value_from, value_to; /* in the text as text_normalize gives it */
};

struct envfile_entries {
    struct envfile_entry *items;
    size_t count;
};
#define OWNED_ENVFILE_ENTRIES CLEANUP(envfile_entries_free)

void envfile_entries_add(struct envfile_entries *entries, struct envfile_entry entry);
void envfile_entries_free(struct envfile_entries *entries);

/* Appends to entries. Their text belongs to arena. */
bool envfile_parse(const char *bytes, size_t length, const char *file, struct arena *arena,
                   struct envfile_entries *entries, struct err *err);

/* Puts the entry's file, line and name before the failure. Always false. */
bool envfile_entry_context(const struct envfile_entry *entry, struct err *err);

/* Changes to a file's text. Each appends the new text to out, with all else as it was. */

/* Gives the last line of that name this value, which is in the file's syntax, or adds a line. */
bool envfile_set(const struct buf *text, const char *file, const char *name, const char *value,
                 struct buf *out, struct err *err);
/* The same for a list, to which words are added. earlier stands for what it has from elsewhere. */
bool envfile_append(const struct buf *text, const char *file, const char *name, const char *earlier,
                    const char *words, struct buf *out, struct err *err);
bool envfile_unset(const struct buf *text, const char *file, const char *name, struct buf *out,
                   struct err *err);
/* For use between double quotes. */
void envfile_escape(struct buf *out, const char *text, bool expands_variables);

/* What a setting's value means: quotes, words, and $NAME, ${NAME} and ${NAME:-default}. */

enum {
    VALUE_MAX = 32 << 10
};

struct variables {
    const char *(*get)(const void *context, const char *name); /* NULL if it is unset */
    const void *context;
};

/* With variables NULL, a $ is only a character. A ~ is left for whoever knows whose home it is. */
char *expand_value(const char *raw, const struct variables *variables, struct err *err);

/* Splits on the separators, then expands each word, so a variable never adds a word. */
bool expand_words(const char *raw, const char *separators, const struct variables *variables,
                  struct strs *words, struct err *err);

/* A file may quote a whole list. This takes such quotes off, and tells if they were single. */
char *expand_unquote_whole(const char *raw, bool *literal);
