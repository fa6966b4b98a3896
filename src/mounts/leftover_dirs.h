/* A mount point cannot be removed from inside, so a repository that is deleted there leaves the
 * folders on the way to its hooks. The host removes those. */
#pragma once

#include "mounts/plan.h"

void leftover_dirs_save(const struct layout *layout, const char *login,
                        const struct mount_plan *plan);
void leftover_dirs_remove(const struct layout *layout, const char *login);
