/* The host's working tree. It is read and written by descriptor, and no link is ever followed.
 * Line ends are converted as git would; no filter that the repository names is run. */
#pragma once

#include "scratch/changes.h"

/* What is at path now; a folder reads as nothing. The content goes into the store. `usual` is the
 * mode to assume where the repository says that the file system's means nothing. */
bool worktree_read(const struct depot *depot, const char *path, git_filemode_t usual,
                   struct version *version, size_t *size, struct err *err);

/* Whether git would pass the file through a program, as for LFS or git-crypt. What it holds then
 * cannot be compared with a blob, and may be the plain text of a secret. */
bool worktree_is_filtered(const struct depot *depot, const char *path);

/* Every path that is not as in HEAD and is not ignored. An untracked repository ends in a slash. */
bool worktree_status(const struct depot *depot, bool with_untracked, git_status_list **status,
                     struct err *err);
/* Gives the path, with HEAD's version and the index's; NULL for one outside a sparse checkout. */
const char *worktree_status_at(git_status_list *status, git_index *index, size_t at,
                               struct version *in_head, struct version *in_index);

/* Changes the files and the index, or else puts back what it had changed. */
bool worktree_change(const struct depot *depot, const struct changes *changes, struct err *err);
void worktree_change_back(const struct depot *depot, const struct changes *changes);
