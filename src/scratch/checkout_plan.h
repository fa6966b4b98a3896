/* The two halves of a checkout: seeing that it can be done as git would do it, and doing it. */
#pragma once

#include "scratch/checkout.h"
#include "scratch/worktree.h"

/* What the check found at a change's path. */
struct checkout_entry {
    bool is_skipped; /* it lies outside the sparse checkout */
    struct timespec modified;
};

struct checkout_plan {
    struct staging_repo *staging;
    const struct changes *changes;
    struct repo_index index;
    git_repository *view; /* has the attributes as they will be afterwards */
    struct checkout_entry *entries;
};

/* Fills in view and places. */
bool checkout_check(struct checkout_plan *plan, struct merge_blocker *blocker, struct err *err);

/* Writes every new file aside, and then swaps them with the old ones. After a failure, and after
 * checkout_undo_files, the old ones are back. */
bool checkout_write_files(const struct checkout_plan *plan, struct err *err);
void checkout_undo_files(const struct checkout_plan *plan);
void checkout_keep_files(const struct checkout_plan *plan);
