/* Files that the Makefile builds into the program: the shipped settings and the image's sources. */
#pragma once

#include <stddef.h>

#define SHIPPED_SETTINGS "mounts.env"

struct embedded {
    const char *path; /* from the project's root; NULL ends the table */
    const char *bytes;
    size_t length;
};

extern const struct embedded embedded_files[];
extern const char embedded_checksum[]; /* changes with them, and costs nothing at run time */

const struct embedded *embedded_find(const char *path); /* which must be there */
