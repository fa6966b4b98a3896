/* Where the parts of a git repository lie. A container can write repositories, so the host never
 * runs git in one, and takes each answer here as a claim. */
#pragma once

#include "base/strs.h"

/* The real path of the folder with its objects and hooks, through a linked worktree; or NULL. */
char *repo_git_folder(const char *repository);
/* The one with its index and HEAD, which a linked worktree has to itself; or NULL. */
char *repo_own_git_folder(const char *repository);

/* The git folder, if it is one, and those of the submodules within it. */
void repo_git_folders(const char *git_folder, struct strs *git_folders);
bool repo_is_submodule(const char *repository);

/* The linked worktrees that git_folder has records of. */
void repo_worktrees(const char *git_folder, struct strs *worktrees);

/* Every folder that belongs to the checkout's repository: its worktrees and its git folder. */
void repo_related_folders(const char *checkout, struct strs *folders);
