/* The refs of the host's repository. All of these need staging_open_host. */
#pragma once

#include "scratch/staging.h"

#define REFS_OURS "refs/heads/sandbox/" /* followed by a sandbox's id */

/* What stands in for libgit2 where the refs are in a reftable. */
struct reftable {
    bool (*read)(struct reftable *self, const char *name, git_oid *id, struct err *err);
    bool (*update)(struct reftable *self, const char *name, const git_oid *from, const git_oid *to,
                   const char *why, struct err *err);
    bool (*list_tips)(struct reftable *self, struct strs *ids, struct err *err);
    bool (*is_checked_out)(struct reftable *self, const char *name);
    void (*close)(struct reftable *self);
};

/* Zeros stand for a ref that does not exist, and for a HEAD with no commit. */
bool refs_read(const struct staging_repo *staging, const char *name, git_oid *id, struct err *err);

/* Moves, makes or deletes the ref, if it is still at `from`. HEAD moves the branch that it is on.
 * A failure may pass if another git command came between. */
bool refs_update(const struct staging_repo *staging, const char *name, const git_oid *from,
                 const git_oid *to, const char *why, struct err *err);

/* Where the user's branches, and those of the remotes, are. Ours are left out. */
bool refs_list_tips(const struct staging_repo *staging, struct strs *ids, struct err *err);

bool refs_is_checked_out(const struct staging_repo *staging,
                         const char *name); /* in any worktree */

/* The files of a git folder's reftable, as they were at one moment. tables.list is the first. */
struct reftable_copy {
    struct strs names;
    struct buf *contents;
};
#define REFTABLE_LIST "tables.list"
bool reftable_copy_read(int git_folder, struct reftable_copy *copy, struct err *err);
void reftable_copy_free(struct reftable_copy *copy);
