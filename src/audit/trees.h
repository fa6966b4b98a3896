/* The folders that the audit covers. Paths are real and absolute, and these calls reach nothing
 * outside the trees and follow no link. */
#pragma once

#include "base/fs.h"
#include "config/layout.h"
#include "config/mount_spec.h"

#include <sys/stat.h>

/* Adds the workspace, the projects folder and each folder that the settings bind writable, and
 * drops each tree that lies in another. mounts is optional. */
void trees_add(struct strs *trees, const struct layout *layout, const struct mounts *mounts);
const char *trees_holding(const struct strs *trees, const char *path); /* or NULL */
bool is_work_project(const struct layout *layout, const char *folder);

int trees_open(const struct strs *trees, const char *folder, struct err *err);
int trees_open_parent(const struct strs *trees, const char *path, struct err *err);
bool trees_stat(const struct strs *trees, const char *path, struct stat *info);
bool trees_read(const struct strs *trees, const char *path, struct buf *out, struct err *err);

/* Where a file such as .git or commondir points, or NULL. A path that git wrote inside the
 * container becomes the host's. */
char *trees_pointer(const struct strs *trees, const struct layout *layout, const char *file,
                    const char *prefix, struct strs *links);

/* Whether the two differ at most in case, and the disk takes them for one file. */
bool is_other_spelling(const char *path, const char *other);

int64_t changed_us(const struct stat *info); /* the ctime, which a container cannot set */
