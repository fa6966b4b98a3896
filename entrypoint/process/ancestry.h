/* Which runs a process belongs to. A session is a subreaper, so neither sudo, setsid nor an emptied
 * environment takes a process out from under it. */
#pragma once

#include "base/strs.h"

/* A name for this process that no later one will have, or NULL. */
char *ancestry_own_name(void);

/* The names of its ancestors, nearest first. */
void ancestry_ancestors(struct strs *names);

/* While this is on, what the process starts has no ancestors: the work is the tool's own. */
void ancestry_detach(bool detached);
