/* The host's index and working tree. Files are read by descriptor, and no link is ever followed. */
#pragma once

#include "mounts/mounts.h"
#include "scratch/changes.h"

#define CHECKOUT_FOLDER ".sandbox-merge.tmp" /* at the top of the working tree, for a moment */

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

/* Whether that is what is at path, once its line ends are converted. It needs staging_open_host. */
bool worktree_has(const struct staging_repo *staging, const char *path,
                  const struct version *version);

/* The index after the changes, which are in the working tree by now. skipped has an item for each.
 * It has no extension: git splits it or makes it sparse again as it is configured. */
bool worktree_make_index(const struct staging_repo *staging, const struct repo_index *old,
                         const struct changes *changes, const bool *skipped, struct buf *bytes,
                         struct err *err);

/* entries gets the index without what is hidden or deleted, and absent the paths that a partial
 * clone has no content for. The fields are each tracked file that is `changed`; each `untracked`
 * file, and folder with a slash, beside a tracked one; each file of `rules` there; each .envrc to
 * `restore`; and for notes, what is `hidden`, each `submodule` and the attributes that are
 * `filtered`. */
bool worktree_find_changes(struct staging_repo *staging, const struct layout *layout,
                           struct buf *fields, struct buf *entries, struct buf *absent,
                           struct err *err);

/* Adds a name in folder, which is "" or ends in a slash, as `untracked`. */
void worktree_add_untracked(int open_folder, const char *folder, const char *name,
                            struct buf *fields);
/* Adds the `rules` among the folder's names. */
void worktree_add_rules(const char *folder, const struct strs *names, struct buf *fields);
