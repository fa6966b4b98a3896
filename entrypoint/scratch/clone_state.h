/* The clone's files as they are now, whatever its index says of them. */
#pragma once

#include "entrypoint/scratch/git.h"

#include <stdint.h>

struct clone_state {
    const char *base, *start;    /* the host's commit, or ""; and the tree that went in */
    int64_t file_max, bytes_max; /* the host's limits */
    char *git_folder;
    char *head; /* "" if there is none */

    char *tree;
    bool has_conflicts;
    struct strs unsaved; /* describes what the sandbox holds and neither head nor tree does */
};

/* Names a linked worktree, by its full path, if it has changes. */
void clone_state_check_worktree(struct clone_state *state, const char *path);

/* Adds to `unsaved` what the repository holds beyond head and tree, and a line for anything that
 * cannot be checked. fetched gets the commits that came from a remote. */
void unsaved_work_find(struct clone_state *state, struct strs *fetched);
