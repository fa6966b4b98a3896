/* Comparing and merging trees, in the staging repository. A tree from a sandbox is only ever read
 * here: the trees that we keep are built again from the changes that passed. */
#pragma once

#include "scratch/staging.h"

struct version {
    git_filemode_t mode; /* 0 if there is no such file */
    git_oid id;
};

struct change {
    char *path;
    struct version before, after;
};

struct changes {
    struct change *items;
    size_t count, room;
};
#define OWNED_CHANGES CLEANUP(changes_release)

bool version_same(const struct version *a, const struct version *b);
bool version_is_file(const struct version *version); /* not a link or submodule */

void changes_add(struct changes *changes, const char *path, struct version before,
                 struct version after);
void changes_sort(struct changes *changes);
const struct change *changes_at(const struct changes *sorted, const char *path); /* or NULL */
bool changes_have_new_files(const struct changes *side);
void changes_release(struct changes *changes);

/* Refuses what may not be checked out. The result is sorted. */
bool changes_between(struct staging_repo *staging, const git_oid *before, const git_oid *after,
                     struct changes *changes, struct err *err);

/* The same for two trees that are the host's own, and so need no check. */
bool changes_between_own(struct staging_repo *staging, const git_oid *before, const git_oid *after,
                         struct changes *changes, struct err *err);

/* Writes the tree that has each change's `after`, whatever was there. */
bool changes_apply(const struct staging_repo *staging, const git_oid *tree,
                   const struct changes *sorted, git_oid *result, struct err *err);

/* What a tree has at path; a folder has the mode GIT_FILEMODE_TREE. */
bool changes_tree_version(const struct staging_repo *staging, const git_oid *tree, const char *path,
                          struct version *version, struct err *err);

/* *tree is NULL for an id of zeros. */
bool changes_load_tree(const struct staging_repo *staging, const git_oid *id, git_tree **tree,
                       struct err *err);

/* Makes the change from one version of a file to another in a third. False if they conflict. */
bool version_merge(const struct staging_repo *staging, const char *path, const struct version *from,
                   const struct version *to, struct version *version);

struct sides {
    git_oid ancestor, ours, theirs; /* trees */
};

/* *result is set unless there are conflicts. */
bool three_way_merge(const struct staging_repo *staging, const struct sides *sides, git_oid *result,
                     struct strs *conflicts, struct err *err);

/* Lists the files that git might merge otherwise than libgit2 does. It needs staging_open_host. */
bool three_way_list_uncertain(struct staging_repo *staging, const struct sides *sides,
                              struct strs *paths, struct err *err);

/* Whether the changes from one commit to another are all in a third. False in doubt. */
bool three_way_is_contained(const struct staging_repo *staging, const git_oid *from,
                            const git_oid *to, const git_oid *in, struct err *err);
