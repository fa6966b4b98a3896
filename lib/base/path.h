/* Absolute paths as text, and what they really lead to. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

char *path_join(const char *folder, const char *rest); /* an absolute rest stands alone */
char *path_parent(const char *path);
const char *path_name(const char *path);

/* What is left of path below folder: "" for the folder itself, NULL if it is not inside. */
const char *path_below(const char *folder, const char *path);

/* Like realpath, but the end of the path need not exist. Adds the place of each link that was
 * followed to links, if that is given, so that the caller can ask who could have made it. */
char *path_resolve(const char *path, struct strs *links, struct err *err);

bool path_is_dir(const char *path);

/* The path with the case of its last name changed, if the disk takes that for the same file. */
char *path_other_case(const char *path);

/* A glob with a slash in it starts at top, which may be NULL; any other matches the last name. */
bool path_glob_matches(const char *glob, const char *top, const char *path);
