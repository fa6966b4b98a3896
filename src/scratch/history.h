/* The commits of the host's repository: asking about them, and adding ours. */
#pragma once

#include "scratch/depot.h"

/* The newest commit that both reach, or zeros. It works in a shallow clone. */
git_oid history_fork_point(const struct depot *depot, const git_oid *head, const git_oid *tip);
bool history_reaches(const struct depot *depot, const git_oid *head, const git_oid *commit);

/* Copies a commit of ours from the store, with all that it needs. */
bool history_import(const struct depot *depot, const git_oid *commit, struct err *err);

/* Makes the branch, or moves it forward, to *tip. If it already reaches that, *tip becomes the
 * branch's commit: the user may have resolved a conflict there. */
bool history_set_branch(const struct depot *depot, const char *branch, git_oid *tip,
                        struct err *err);
