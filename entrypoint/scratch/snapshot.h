#pragma once

#include "base/strs.h"
#include "entrypoint/scratch/git.h"

/* The id of a tree of the clone's files as they are now; NULL on failure. git must have been given
 * an index of its own. What could not be included is described in aside. */
char *snapshot_take(const char *base, const char *start, struct strs *aside, struct err *err);

/* Adds the work that neither HEAD nor that tree has: other branches, stashes and worktrees. */
void snapshot_look_aside(const char *base, const char *head, const char *start, struct strs *aside);
