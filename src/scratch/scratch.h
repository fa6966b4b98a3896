/* Listing, merging and removing scratch sandboxes. up.h makes them, and work.h reads their work. */
#pragma once

#include "protocol/conn.h"
#include "run/record/record.h"
#include "scratch/instance.h"

struct merge_options {
    bool trusts_all;         /* whether files that the host would execute may be written */
    const char *trusted_tip; /* or else the `work_commit` for which they may, or "" */
};

/* Brings the work back as a branch, and merges that if it is clean. The report is {id, branch,
 * commit, work_commit, outcome, reason, hint, paths, files, entangled, undone_inside, left_inside,
 * running}; the outcome is merged, up-to-date, nothing, conflict, dirty or untrusted. */
json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch,
                      const struct merge_options *options, struct err *err);

/* [{id, state, created, repository, login, workspace, container, run}], oldest first: those with a
 * record, and those of this instance that only the engine knows. It needs sandbox_connect. */
json_t *scratch_list(const struct sandbox *sandbox, struct err *err);

/* Without force, it refuses one that is in use or holds work that is not merged. */
bool scratch_destroy(const char *id, bool force, struct err *err);

/* Removes it whatever it holds, and even if we have been cancelled. conn is a fetched_work's, or
 * NULL.
 */
bool scratch_remove(const struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                    struct err *err);

/* Ends what runs in it, and writes its unmerged work to the state folder as a patch. Where a patch
 * cannot hold it all, a tar of the clone and the home goes there too. Their paths are added to
 * saved. If that fails, the sandbox stays. */
bool scratch_save_and_remove(const char *id, struct strs *saved, struct err *err);

#define RECORD_PATCH "changes.patch"

/* Ends `run-headless --scratch`: writes the patch, then destroys the sandbox, even if the run was
 * cancelled. A sandbox that holds more than the patch does is kept, with a warning in the record.
 * False if there is no patch, or if it has conflict markers. */
bool scratch_finish_run(struct sandbox *sandbox, struct scratch *scratch, struct record *record,
                        struct err *err);
