/* The mounts that protect parts of the declared binds, wherever each part shows inside. */
#pragma once

#include "mounts/plan.h"

struct wall {
    const char *name;    /* a mount's `protects`, and a line of `verify` */
    const char *promise; /* what holds while it stands */
    /* A running sandbox that lacks a required wall is refused. Lacking another, it is only warned
     * of: the audit watches the same things. */
    bool is_required;
    /* Outside strict mode .git/config is writable, so the wall would add nothing there, and it
     * would break ordinary tools. */
    bool is_strict_only;
};

enum wall_id {
    WALL_LAUNCHER,
    WALL_RECORDS,
    WALL_HIDDEN,
    WALL_HOOKS,
    WALL_PROJECTS,
    WALL_GIT_FOLDERS,
    WALL_EXECUTED,
    WALL_WORKTREES,
    WALL_GIT_CONFIG,
    WALL_COUNT,
};

extern const struct wall walls[WALL_COUNT];

const struct wall *wall_of(const struct mount *mount); /* NULL if the mount is none */

bool walls_add(const struct layout *layout, struct mount_plan *plan, struct err *err);
