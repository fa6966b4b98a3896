/* The commits and refs of the host's repository. Refs and history_import need staging_open_host. */
#pragma once

#include "scratch/scratch.h"
#include "scratch/staging.h"

/* The newest commit that both reach, or zeros. It works in a shallow clone. */
git_oid history_fork_point(const struct staging_repo *staging, const git_oid *head,
                           const git_oid *tip);
/* There are several if each has merged what the other has, as after a `git pull` on both sides. */
void history_fork_points(const struct staging_repo *staging, const git_oid *head,
                         const git_oid *tip, struct strs *ids);
/* Every commit reaches zeros. */
bool history_reaches(const struct staging_repo *staging, const git_oid *head,
                     const git_oid *commit);

/* The commits that tip reaches and none of `known` does, as the keys of an object. */
json_t *history_list_new(const struct staging_repo *staging, const git_oid *tip,
                         const struct strs *known);

/* Copies a commit of ours from the staging repository, with all that it needs. */
bool history_import(const struct staging_repo *staging, const git_oid *id, struct err *err);

/* Zeros among the parents are left out. */
bool history_write_commit(const struct staging_repo *staging, const git_signature *author,
                          const git_signature *committer, const char *message, const git_oid *tree,
                          const git_oid parents[2], git_oid *id, struct err *err);

#define REFS_OURS "refs/heads/sandbox/" /* followed by a sandbox's id */

/* Zeros stand for a ref that does not exist, and for a HEAD with no commit. */
bool refs_read(const struct staging_repo *staging, const char *name, git_oid *id, struct err *err);

/* Moves, makes or deletes the ref, if it is still at `from`. HEAD moves the branch that it is on.
 * A failure may pass if another git command came between. */
bool refs_update(const struct staging_repo *staging, const char *name, const git_oid *from,
                 const git_oid *to, const char *why, struct err *err);

/* Where the user's branches, and those of the remotes, are. Ours are left out. */
bool refs_list_tips(const struct staging_repo *staging, struct strs *ids, struct err *err);

/* Whether head, or one of those, reaches the commit. */
bool refs_reach(const struct staging_repo *staging, const git_oid *head, const git_oid *commit,
                bool *is_reached, struct err *err);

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

/* The container starts at the first use. All three must outlive the result. */
struct reftable *reftable_open(const struct sandbox *sandbox, const struct scratch *scratch,
                               const struct staging_repo *staging);
void reftable_close(struct reftable *self);
