/* sandbox-block. Each call returns an exit status, unless it becomes another program. */
#pragma once

#include "base/base.h"

int shim_cannot_run(const char *name); /* after a failed exec */
int shim_exit_like(int status);        /* raises the signal, if one ended the child */

/* Runs git so that it takes hidden files as unchanged, and makes worktrees for the host too. */
int shim_git(const char *real, char *const *argv);
/* Has the next program load rmdir.c. */
void shim_preload_rmdir(void);

/* The next program of that name on the path, in the version that the folder names; or NULL. */
char *shim_find_program(const char *command, char *const *argv);
/* For a command that is not on the path: runs it if the folder's tools have it. */
int shim_not_found(char *const *argv);
int shim_ssh_session(const char *env_file);

int wrapper_run(char *const *args);

/* Prints notes on the refusals since that time, and on stdout the time to give next. */
int shim_refusals(const char *since);
int shim_credential(const char *operation);
