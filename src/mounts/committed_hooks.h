/* A hook that is written inside goes to the private copy. Once git tracks it, it is source code,
 * and the host's working tree needs it too. */
#pragma once

#include "mounts/plan.h"

/* Notes the plan's private hooks folders that lie in a working tree. */
void committed_hooks_save(const struct mount_plan *plan);
/* Writes their tracked files to the host's folders: each version once, and over no later edit. */
void committed_hooks_write_back(const struct layout *layout, const char *login);
