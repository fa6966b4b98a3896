#include "scratch/merge_blocker.h"

enum {
    PATHS_MAX = 100
};

void merge_blocker_add(struct merge_blocker *blocker, const char *outcome, const char *why,
                       const char *hint, const char *path)
{
    if (blocker->why && !str_eq(blocker->why, why))
        return;
    blocker->outcome = outcome;
    blocker->why = why;
    blocker->hint = hint;
    if (path && blocker->paths.count < PATHS_MAX && !strs_has(&blocker->paths, path))
        strs_add(&blocker->paths, path);
}
