/* A mount point cannot be removed from inside, so a repository that is deleted there leaves the
 * folders on the way to its hooks. The host removes those. */
#pragma once

#include "mounts/mount_plan.h"

void git_stubs_remember(const struct layout *layout, const char *login,
                        const struct mount_plan *plan);
void git_stubs_remove(const struct layout *layout, const char *login);
