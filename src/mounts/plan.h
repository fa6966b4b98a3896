/* Every mount of an instance: those that the settings declare, checked, and the walls on top. */
#pragma once

#include "config/layout.h"
#include "config/mount_spec.h"
#include "mounts/scan.h"

struct mount_plan {
    struct mounts mounts;
    struct mount_scan scan;
    const char *copies;                 /* the folder of this instance's private copies */
    struct strs unprotected;            /* what should have a mount and cannot */
    struct strs unprotected_walls;      /* for each of those, the wall's name */
    size_t tracked_hooks;               /* hooks folders that git tracks, and so has to write */
    struct strs outside_worktrees;      /* the host's, of repositories that are mounted */
    struct strs worktrees_without_repo; /* worktrees whose repository is not mounted, where git
                                           cannot work */
};
#define OWNED_PLAN CLEANUP(mount_plan_free)

/* Decides, and creates nothing. engine_socket is optional. */
bool mount_plan_make(struct layout *layout, const char *login, const char *engine_socket,
                     struct mount_plan *plan, struct err *err);
void mount_plan_free(struct mount_plan *plan);

/* Outside open mode, the volumes where gh and the agents keep their logins have this suffix. */
#define MASKED_SUFFIX "-masked"
bool mount_holds_credentials(const struct mount *mount);

/* Creates, as the user, what the engine would otherwise create as root. */
bool mount_plan_prepare(const struct layout *layout, const struct mount_plan *plan,
                        struct err *err);
/* Of that, the part that is also of use to a sandbox that is up. */
bool mount_plan_refresh(const struct layout *layout, const struct mount_plan *plan,
                        struct err *err);

/* Whether a container can write the host's path through a declared bind. */
bool mount_plan_exposes(const struct mount_plan *plan, const char *path);

char *mount_plan_empty_file(void);
char *mount_plan_gh_config_folder(void);

/* Nothing of the host's: only the tmpfs that credentials pass through. */
void mount_plan_for_scratch(struct mount_plan *plan);
