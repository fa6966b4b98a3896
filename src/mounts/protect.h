#pragma once

#include "mounts/walls.h"

enum protection {
    MOUNT_POINT, /* writable, but a mount point, which cannot be renamed or replaced by a link */
    READ_ONLY,
    HIDDEN,
    FILTERED,
    PRIVATE_COPY,
};

struct protected_path {
    const char *path;        /* a real one, on the host */
    const struct wall *wall; /* NULL for a mere pin */
    enum protection protection;
    /* A mount follows its folder through a rename, unless each folder on the way down is pinned.
     * But git cannot move a file across a mount point, nor can rm remove one. */
    bool binds_parents;
    const char *copy, *repository; /* as in struct mount */
};

/* Protects the path at every target where a declared bind shows it. */
void protect_path(struct mounts *mounts, struct protected_path protected);
