/* What a container may have laid in the git folder of a repository in the workspace. */
#pragma once

#include "scratch/staging.h"

/* libgit2 follows links as it writes objects, refs and their logs. */
bool git_folder_check(const struct staging_repo *staging, const struct layout *layout,
                      struct err *err);

/* The real paths of the hooks, of their folder, and of each file that the configuration includes.
 */
void git_folder_executed(const struct staging_repo *staging, struct strs *paths);
