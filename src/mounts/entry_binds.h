/* On a disk that ignores case, a mount over .env leaves the file readable as .ENV. So in the
 * projects folder, each folder on the way to a hidden file is replaced by one of our own, into
 * which its other entries are bound one by one. The real folder is then not inside at all. */
#pragma once

#include "mounts/plan.h"

bool entry_binds_add(const struct layout *layout, struct mount_plan *plan, struct err *err);

/* Makes those folders. Files that were made in them earlier stay. */
bool entry_binds_prepare(const struct mount_plan *plan, struct err *err);
/* The files of a read-only git folder are copies, which this brings up to date. */
bool entry_binds_refresh(const struct mount_plan *plan, struct err *err);
