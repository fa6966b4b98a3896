/* A snapshot is an image with a scratch sandbox's files, in one layer on top of our own image. The
 * host keeps a record of it, and what merging needs to know of the sandbox. */
#pragma once

#include "scratch/scratch.h"

#define ROLE_SNAPSHOT "snapshot"

#define KEY_ENVIRONMENT "environment" /* optional, in its record */

struct snapshot {
    char *name;
    struct state_key key;
    json_t *state;
    int lock; /* while it is made or removed */
};
#define SNAPSHOT_NONE ((struct snapshot){.lock = -1})
#define OWNED_SNAPSHOT CLEANUP(snapshot_free)
void snapshot_free(struct snapshot *snapshot);

const char *snapshot_text(const struct snapshot *snapshot, const char *key);

bool snapshot_open(struct sandbox *sandbox, const char *name, struct snapshot *snapshot,
                   struct err *err);
int snapshot_hold(const struct snapshot *snapshot, struct err *err); /* a lock against removal */
/* Refuses one that was made as another account, without strict mode's walls, or of another
 * repository than that at top. */
bool snapshot_check_use(const struct sandbox *sandbox, const struct snapshot *snapshot,
                        const char *top, struct err *err);
bool snapshot_check_image(const struct sandbox *sandbox, const struct snapshot *snapshot,
                          struct err *err);

/* The caller has the sandbox's lock, and the container runs. With a NULL name, the snapshot lasts
 * until it is freed and snapshot_remove_unfinished is next called. */
bool snapshot_take(const struct sandbox *sandbox, const struct scratch *scratch,
                   const struct container_info *container, const char *name,
                   struct snapshot *snapshot, struct err *err);
/* The same, for a caller that has only opened the sandbox. */
bool snapshot_create(struct sandbox *sandbox, struct scratch *scratch, const char *name,
                     struct snapshot *snapshot, struct err *err);

/* Gives a record the snapshot's start and earlier merges, and its folder the objects for those. */
bool snapshot_give_history(const struct snapshot *snapshot, struct scratch *scratch,
                           struct err *err);

/* The instance's records, oldest first. */
json_t *snapshot_records(const struct sandbox *sandbox);
/* With its pool. Sandboxes that were made from it go on. */
bool snapshot_remove(struct sandbox *sandbox, const char *name, struct err *err);
void snapshot_remove_unfinished(const struct sandbox *sandbox); /* what killed commands left */

/* snapshot_image.c: copies the files into a new image. It adds `image_id`, `size` and `left_out` to
 * the record, which has its `tag`. */
bool snapshot_make_image(const struct sandbox *sandbox, const struct container_info *container,
                         const struct snapshot *snapshot, struct err *err);
bool snapshot_remove_image(const struct sandbox *sandbox, const struct snapshot *snapshot,
                           struct err *err);

/* Forks: prints nothing, and adds each new id to ids, also when a later one fails. */
bool scratch_fork(struct sandbox *sandbox, struct scratch *scratch, size_t count, struct strs *ids,
                  struct err *err);

/* Replaces the sandbox's files with the snapshot's. The report is {id, snapshot, kept_snapshot,
 * unmerged_work}. */
json_t *scratch_restore(const char *id, const char *name, struct err *err);
/* For scratch_find: goes on with one that was cut short. */
bool restore_finish(const struct sandbox *sandbox, struct scratch *scratch, struct err *err);
#define KEY_RESTORING "restoring"
