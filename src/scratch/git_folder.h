/* What a container may have laid in the git folder of a repository in the workspace. */
#pragma once

#include "scratch/depot.h"

/* libgit2 follows links as it writes objects, refs and their logs. */
bool git_folder_check(const struct depot *depot, const struct layout *layout, struct err *err);

/* The real paths of the hooks, of their folder, and of each file that the configuration includes.
 */
void git_folder_executed(const struct depot *depot, struct strs *paths);
