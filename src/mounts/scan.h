/* One walk over the folders that the sandbox is given, for what needs protecting there. */
#pragma once

#include "config/layout.h"
#include "config/mount_spec.h"

/* Each list holds paths with no link in them. */
struct mount_scan {
    struct strs repositories;         /* in the workspace and in other writable binds */
    struct strs project_repositories; /* in the projects folder */
    struct strs hidden;               /* files and folders that must read as empty */
    struct strs hidden_but_committed; /* of those, files that the history has as they are */
    struct strs filtered;             /* files that must read without their secrets */
    struct strs executed; /* in strict mode: untracked files that a host program runs by itself */
    /* Folders that we cannot list, and root inside could, or that lie past the limit on depth. */
    struct strs hidden_whole; /* where there may be files to hide, so they are hidden whole */
    struct strs unlisted;     /* elsewhere */
    /* "STAMP PATH" of each file and folder whose change could make a credential readable. If there
     * are too many, also the time at which the list expires. */
    struct strs watched;
    struct strs watched_if_room; /* the less likely ones, until the walk has ended */
    size_t watched_bytes;
};

bool mount_scan_run(const struct layout *layout, const struct mounts *declared,
                    struct mount_scan *scan, struct err *err);
void mount_scan_free(struct mount_scan *scan);

void mount_scan_watch(struct mount_scan *scan, const char *path); /* whatever the limit */
bool mount_scan_is_outdated(const struct strs *watched);

/* Whether path lies in the projects folder, and not in a workspace that the folder holds. */
bool mount_scan_is_work(const struct layout *layout, const char *path);

/* SANDBOX_HIDE's globs. One with a slash in it starts at top, which may be NULL. */
void mount_scan_globs(const struct settings *settings, struct strs *globs);
void mount_scan_revealed_globs(const struct settings *settings, struct strs *globs);
