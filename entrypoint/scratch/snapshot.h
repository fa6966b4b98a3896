/* The clone's files as they are now, whatever its index says of them. */
#pragma once

#include "entrypoint/scratch/git.h"

#include <stdint.h>

struct snapshot {
    const char *base, *start;    /* the host's commit, or ""; and the tree that went in */
    int64_t file_max, bytes_max; /* the host's limits */
    char *git_folder;
    char *head; /* "" if there is none */

    char *tree;
    bool has_conflicts;
    struct strs unsaved; /* describes what the sandbox holds and neither head nor tree does */
};

/* git must have been given an index of its own. */
bool snapshot_take(struct snapshot *snapshot, struct err *err);

/* Names a linked worktree, by its full path, if it has changes. */
void snapshot_check_worktree(struct snapshot *snapshot, const char *path);

/* Adds up sizes, and refuses by name what passes the limits. */
struct size_check {
    const struct snapshot *limits;
    int64_t total, largest;
    char name[512]; /* of the largest */
};
void size_check_add(struct size_check *check, const char *name, int64_t size);
bool size_check_passes(const struct size_check *check, struct err *err);
