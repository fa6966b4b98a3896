/* Why a merge stopped at the branch. */
#pragma once

#include "base/strs.h"

struct merge_blocker {
    const char *outcome; /* conflict, dirty or untrusted; NULL if nothing is in the way */
    const char *why;
    const char *hint;
    struct strs paths;
};

/* The first kind of obstacle is the one that is reported. path may be NULL. */
void merge_blocker_add(struct merge_blocker *blocker, const char *outcome, const char *why,
                       const char *hint, const char *path);
