/* The commits of the host's repository: asking about them, and adding ours. */
#pragma once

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

/* Copies a commit of ours from the store, with all that it needs. */
bool history_import(const struct staging_repo *staging, const git_oid *commit, struct err *err);

/* Zeros among the parents are left out. */
bool history_write_commit(const struct staging_repo *staging, const git_signature *author,
                          const git_signature *committer, const char *message, const git_oid *tree,
                          const git_oid parents[2], git_oid *id, struct err *err);
