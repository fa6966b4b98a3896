/* How an existing container's mounts compare with today's plan. Repositories come and go while a
 * sandbox is up, and a container's mounts cannot change. */
#pragma once

#include "base/json.h"
#include "mounts/walls.h"

bool mount_diff_has(json_t *container, const struct mount *mount);
bool mount_diff_has_target(json_t *container, const char *target); /* from whatever source */

struct mount_diff {
    bool has_missing;    /* it lacks a mount of the plan */
    bool lacks_required; /* one of a required wall, or an entry of a replaced folder */
    bool has_stale;      /* it mounts something that the plan no longer vouches for */
};

struct mount_diff mount_diff_of(json_t *container, const struct mount_plan *plan);

/* A plain `docker restart` mounts every source again by its path, unchecked: a stale one may by
 * then lead through a link. key names the instance. */
bool mount_diff_save_start(const char *key, json_t *container, const struct mount_plan *plan,
                           struct err *err);
bool mount_diff_is_our_start(const char *key, json_t *container);
void mount_diff_delete_start(const char *key);

json_t *mount_diff_load_start(const char *key); /* NULL if there is no record */

/* What has become of the host's file under a mount since that start. */
enum source_state {
    SOURCE_UNCHANGED,
    SOURCE_WRITTEN,
    SOURCE_REPLACED,
    SOURCE_NEW,
};
enum source_state mount_diff_source_of(json_t *start, const struct mount *mount);

/* Adds those paths that have not been given since that start. */
void mount_diff_filter_unreported(const char *key, json_t *start, const struct strs *paths,
                                  struct strs *unnamed);
