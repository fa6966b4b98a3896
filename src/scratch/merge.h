/* Merges a branch of ours into the host's HEAD, or leaves everything as it was. */
#pragma once

#include "scratch/changes.h"

struct merge {
    const git_signature *account;
    const char *branch;
    git_oid tip;
    const struct changes *lent; /* the uncommitted changes that went into the sandbox */

    const char *outcome; /* merged, up-to-date, conflict or dirty */
    const char *why;     /* for the last two: what is wrong with the paths */
    struct strs paths;
};

bool merge_branch(struct depot *depot, struct merge *merge, struct err *err);

/* Where the sandbox deleted or reverted what was lent, the branch has nothing to show for it. If
 * the user has committed that since, this undoes it in a commit on HEAD. The other paths, and those
 * reverted only in part, go into left. */
struct work;
bool merge_undoings(struct depot *depot, const struct work *work, struct merge *merge,
                    struct strs *left, struct err *err);

/* Whether the changes can be made without touching anything uncommitted. If not, says why. */
bool merge_check_room(const struct depot *depot, const struct changes *changes, struct merge *merge,
                      struct err *err);
