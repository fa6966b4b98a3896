#pragma once

#include "lifecycle/scratch/instance.h"

/* Brings the work back as a branch, and merges that if it is clean. The report is {id, branch,
 * commit, outcome, reason, paths, files, entangled, undone_inside, left_inside}; the outcome is
 * merged, up-to-date, nothing, conflict or dirty. */
json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch, struct err *err);
