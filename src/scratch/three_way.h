/* Merges of trees, in memory and in the store. */
#pragma once

#include "scratch/changes.h"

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
