#pragma once

#include "mounts/walls.h"

enum protection {
    PINNED, /* writable, but a mount point, which cannot be renamed or replaced by a link */
    READ_ONLY,
    HIDDEN,
    FILTERED,
    PRIVATE_COPY,
};

struct shield {
    const char *path;        /* a real one, on the host */
    const struct wall *wall; /* NULL for a mere pin */
    enum protection protection;
    /* A mount follows its folder through a rename, unless each folder on the way down is pinned.
     * But git cannot move a file across a mount point, nor can rm remove one. */
    bool pins_parents;
    const char *copy, *repository; /* as in struct mount */
};

/* Protects the path at every target where a declared bind shows it. */
void shield_add(struct mounts *mounts, struct shield shield);
