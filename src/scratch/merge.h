#pragma once

#include "scratch/transfer.h"

struct merge_options {
    bool trusts_all;         /* whether files that the host would execute may be written */
    const char *trusted_tip; /* or else the `work_commit` for which they may, or "" */
};

/* Brings the work back as a branch, and merges that if it is clean. The report is {id, branch,
 * commit, work_commit, outcome, reason, hint, paths, files, entangled, undone_inside, left_inside,
 * running}; the outcome is merged, up-to-date, nothing, conflict, dirty or untrusted. */
json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch,
                      const struct merge_options *options, struct err *err);

/* Whether the repository has the sandbox's files and commits. The work's aside is not looked at. */
bool scratch_is_merged(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct fetched_work *fetched);

/* Only if HEAD has all of it. The harvest may be empty. */
void scratch_remove_merged_branch(const struct sandbox *sandbox, const struct scratch *scratch,
                                  struct fetched_work *fetched);
