/* Moves the host's HEAD, index and files to another commit, or leaves all of them as they were. */
#pragma once

#include "scratch/changes.h"
#include "scratch/merge_blocker.h"

#define CHECKOUT_FOLDER ".sandbox-merge.tmp" /* at the top of the working tree, for a moment */

struct checkout {
    git_oid from, to;
    const struct changes *changes; /* between those */
    const char *why;               /* for the reflog */
};

/* It holds git's lock on the index from its first look until HEAD has moved. With an obstacle it
 * succeeds, and has changed nothing. A failure may pass if HEAD was no longer at `from`. */
bool checkout_run(struct staging_repo *staging, const struct checkout *checkout,
                  struct merge_blocker *blocker, struct err *err);
