/* What `npm install` leaves in a repository that uses husky. It only forwards each hook to the
 * file of the same name in .husky, and those files are always watched. */
#pragma once

#include "audit/scan.h"

#define HUSKY_FOLDER ".husky"

/* Whether a hook's item is, byte for byte, one that husky generates in .husky/_. */
bool husky_generated(json_t *item);

/* Whether each of core.hooksPath's values, if it has any, is one that husky sets. */
bool husky_set_hooks_path(json_t *values);

/* Whether such values in this git folder's configuration only turn on hooks that are watched in
 * any case. One that only a value leads to, as among dependencies, may be from an earlier day. */
bool husky_hooks_are_watched(const struct audit_scan *scan, json_t *baseline_items,
                             const char *git_folder, json_t *values);
