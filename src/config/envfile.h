/* The syntax of a settings file: which NAME=value lines it has. Values stay as they were written,
 * with their quotes; expand.h gives them meaning. */
#pragma once

#include "base/err.h"

enum {
    ENVFILE_MAX = 256 << 10,
    ENVFILE_ENTRIES_MAX = 2000
};

struct envfile_entry {
    const char *name;
    const char *raw;
    const char *file; /* NULL for the environment */
    int line;
};

struct envfile_entries {
    struct envfile_entry *items;
    size_t count;
};
#define OWNED_ENVFILE_ENTRIES CLEANUP(envfile_entries_free)

void envfile_entries_add(struct envfile_entries *entries, struct envfile_entry entry);
void envfile_entries_free(struct envfile_entries *entries);

/* Appends to entries. Their text belongs to pool. */
bool envfile_parse(const char *bytes, size_t length, const char *file, struct pool *pool,
                   struct envfile_entries *entries, struct err *err);

/* Puts the entry's file, line and name before the failure. Always false. */
bool envfile_entry_context(const struct envfile_entry *entry, struct err *err);

/* Whether the character at `at` opens a quotation. The apostrophe of O'Brien does not. */
bool envfile_opens_quote(const char *start, const char *at);
