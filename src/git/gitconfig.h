/* Git's configuration format, from bytes. libgit2 parses only files, and opens whatever they
 * include, so a hostile one could make it read elsewhere or wait on a FIFO. */
#pragma once

#include "base/json.h"

enum {
    GITCONFIG_KEY_MAX = 1024,
    GITCONFIG_ENTRIES_MAX = 20000
};

struct extent {
    size_t from, to;
};

struct gitconfig_entry {
    const char *key;   /* as `git config --list` spells it */
    const char *value; /* NULL if it has no "=" */
    struct extent text, header;
};

struct gitconfig {
    struct gitconfig_entry *entries;
    size_t count;
    struct pool pool;
};
#define OWNED_GITCONFIG CLEANUP(gitconfig_free)

/* False for what git would reject, for a NUL byte, and past the limits. */
bool gitconfig_parse(const struct buf *text, struct gitconfig *config);
void gitconfig_free(struct gitconfig *config);

/* {key: [value or null, ...]} */
json_t *gitconfig_values(const struct gitconfig *config);

/* Appends text with these keys given these values, and all else as it was. */
void gitconfig_rewrite(const struct buf *text, const struct gitconfig *config, json_t *values,
                       struct buf *out);
