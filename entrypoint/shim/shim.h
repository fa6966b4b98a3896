/* sandbox-block. Each call returns an exit status, unless it becomes another program. */
#pragma once

#include "base/strs.h"

/* Denies the command, or runs the real program: at real, or with NULL the next on the path. */
int shim_run(const char *program, const char *real, char *const *argv);
/* What the shim of sudo has it run: --path FOLDERS CMD [ARG...] */
int shim_resume(char *const *args);
int shim_cannot_run(const char *name); /* after a failed exec */

/* Runs git so that it takes hidden files as unchanged, and makes worktrees that the host can use.
 */
int shim_git(const char *real, char *const *argv);
/* Has the next program load rmdir.c. */
void shim_preload_rmdir(void);

void denial_log(const struct strs *ancestors, const char *denied, char *const *argv);

int wrapper_run(char *const *args);
