/* The syntax of a settings file: which NAME=value lines it has. Values stay as they were written,
 * with their quotes; expand.h gives them meaning. */
#pragma once

#include "base/err.h"

enum {
    ENVFILE_MAX = 256 << 10,
    ENVFILE_ENTRIES_MAX = 2000
};

struct entry {
    const char *name;
    const char *raw;
    const char *file; /* NULL for the environment */
    int line;
};

struct entries {
    struct entry *items;
    size_t count;
};
#define OWNED_ENTRIES CLEANUP(entries_free)

void entries_add(struct entries *entries, struct entry entry);
void entries_free(struct entries *entries);

/* Appends to entries. Their text belongs to pool. */
bool envfile_parse(const char *bytes, size_t length, const char *file, struct pool *pool,
                   struct entries *entries, struct err *err);

/* Puts the entry's file, line and name before the failure. Always false. */
bool entry_blame(const struct entry *entry, struct err *err);

/* Whether the character at `at` opens a quotation. The apostrophe of O'Brien does not. */
bool opens_quote(const char *start, const char *at);
