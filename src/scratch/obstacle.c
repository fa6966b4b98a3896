#include "scratch/obstacle.h"

enum {
    PATHS_MAX = 100
};

void obstacle_add(struct obstacle *obstacle, const char *outcome, const char *why, const char *hint,
                  const char *path)
{
    if (obstacle->why && !str_eq(obstacle->why, why))
        return;
    obstacle->outcome = outcome;
    obstacle->why = why;
    obstacle->hint = hint;
    if (path && obstacle->paths.count < PATHS_MAX && !strs_has(&obstacle->paths, path))
        strs_add(&obstacle->paths, path);
}
