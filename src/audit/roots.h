/* The folders that the audit covers. Paths are real and absolute, and these calls reach nothing
 * outside the trees and follow no link. */
#pragma once

#include "base/fs.h"
#include "config/layout.h"
#include "config/mount_spec.h"

#include <sys/stat.h>

/* Adds the workspace, the projects folder and each folder that the settings bind writable, and
 * drops each tree that lies in another. mounts is optional. */
void roots_add(struct strs *roots, const struct layout *layout, const struct mounts *mounts);
const char *roots_find(const struct strs *roots, const char *path); /* or NULL */
bool roots_is_work_project(const struct layout *layout, const char *folder);

int roots_open(const struct strs *roots, const char *folder, struct err *err);
int roots_open_parent(const struct strs *roots, const char *path, struct err *err);
bool roots_stat(const struct strs *roots, const char *path, struct stat *info);
bool roots_read(const struct strs *roots, const char *path, struct buf *out, struct err *err);

/* Where a file such as .git or commondir points, or NULL. A path that git wrote inside the
 * container becomes the host's. */
char *roots_pointer(const struct strs *roots, const struct layout *layout, const char *file,
                    const char *prefix, struct strs *links);

/* Whether the two differ at most in case, and the disk takes them for one file. */
bool roots_is_other_case(const char *path, const char *other);

int64_t roots_ctime_us(const struct stat *info); /* the ctime, which a container cannot set */
