/* What was hidden or filtered last time. A sandbox could otherwise unhide a file by making the next
 * survey miss it: by removing the link that led to it, say, or renaming its folder. */
#pragma once

#include "mounts/scan.h"

/* Adds those that still exist, unless SANDBOX_HIDE or SANDBOX_REVEAL has changed. */
bool hidden_state_load(const struct layout *layout, struct strs *hidden, struct strs *filtered,
                       struct err *err);
/* Also names the work files that are protected for the first time. */
bool hidden_state_save(const struct layout *layout, const struct mount_scan *scan, struct err *err);
void hidden_state_delete(const struct layout *layout);
