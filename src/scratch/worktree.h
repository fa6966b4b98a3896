/* The host's index and working tree. Files are read by descriptor, and no link is ever followed. */
#pragma once

#include "git/git_index.h"
#include "scratch/changes.h"

/* The folders of a sparse index come out as their files. */
bool worktree_read_index(struct depot *depot, struct tracked_files *index, struct err *err);
struct version worktree_staged(const struct tracked_file *file); /* file may be NULL */

/* Keeps the last folder open, for going through paths in their order. */
struct finder {
    int top, folder;
    char *path; /* the folder's */
};
#define FINDER_IN(fd) ((struct finder){.top = (fd), .folder = -1})
#define OWNED_FINDER CLEANUP(finder_free)
void finder_free(struct finder *finder);
/* A mode of 0 says that nothing is there. */
bool finder_stat(struct finder *finder, const char *path, struct stat *info, struct err *err);

/* Whether the file that info describes is the index's, by its times or else by its bytes. One that
 * git would first have to convert may be taken for changed. */
bool worktree_is_unchanged(const struct depot *depot, const struct tracked_files *index,
                           const struct tracked_file *file, const struct stat *info);
/* Whether the file could have changed without its times showing it. */
bool worktree_is_racy(const struct tracked_files *index, const struct tracked_file *file);

/* Whether that is what is at path, once its line ends are converted. It needs depot_open_host. */
bool worktree_has(const struct depot *depot, const char *path, const struct version *version);
