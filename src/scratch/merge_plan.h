/* Works out the commit that brings a sandbox's work into the host's HEAD. It writes only to the
 * store. */
#pragma once

#include "scratch/merge_blocker.h"
#include "scratch/rebase.h"

struct merge {
    const struct work *work;
    const struct rebase *rebase;
    const char *branch;
    git_oid head;
    git_oid tip;       /* the replay's, or a commit of the user's on top of it */
    git_oid merged;    /* the replay's tip when it was last merged, or else the work's base */
    git_oid merged_as; /* the commit that HEAD got for that */

    git_oid branch_tip; /* zeros if any branch would bring back commits that HEAD has dropped */
    git_oid result;     /* HEAD's next commit; zeros if there is an obstacle */
    struct merge_blocker blocker;
};

bool merge_plan(struct staging_repo *staging, struct merge *merge, struct err *err);
