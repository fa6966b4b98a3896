/* The host's index and working tree. Files are read by descriptor, and no link is ever followed. */
#pragma once

#include "git/git.h"
#include "scratch/changes.h"

/* The folders of a sparse index come out as their files. */
bool worktree_read_index(struct staging_repo *staging, struct repo_index *index, struct err *err);
struct version worktree_staged(const struct repo_index_entry *file); /* file may be NULL */

/* Keeps the last folder open, for going through paths in their order. */
struct dir_cursor {
    int top, folder;
    char *path; /* the folder's */
};
#define DIR_CURSOR_IN(fd) ((struct dir_cursor){.top = (fd), .folder = -1})
#define OWNED_DIR_CURSOR CLEANUP(dir_cursor_free)
void dir_cursor_free(struct dir_cursor *cursor);
/* A mode of 0 says that nothing is there. */
bool dir_cursor_stat(struct dir_cursor *cursor, const char *path, struct stat *info,
                     struct err *err);

/* Whether the file that info describes is the index's, by its times or else by its bytes. One that
 * git would first have to convert may be taken for changed. */
bool worktree_is_unchanged(const struct staging_repo *staging, const struct repo_index *index,
                           const struct repo_index_entry *file, const struct stat *info);
/* Whether the file could have changed without its times showing it. */
bool worktree_is_racy(const struct repo_index *index, const struct repo_index_entry *file);

/* Whether that is what is at path, once its line ends are converted. It needs staging_open_host. */
bool worktree_has(const struct staging_repo *staging, const char *path,
                  const struct version *version);
