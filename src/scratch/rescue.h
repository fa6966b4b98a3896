/* Removing a scratch sandbox that nobody has looked at, without losing its work. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

/* Ends what runs in it, and writes its unmerged work to the state folder as a patch. Where a patch
 * cannot hold it all, a tar of the clone and the home goes there too. Their paths are added to
 * saved. If that fails, the sandbox stays. */
bool scratch_save_and_remove(const char *id, struct strs *saved, struct err *err);
