/* Turns a sandbox's work into commits of our own making, in the store. */
#pragma once

#include "scratch/work.h"

struct rebase {
    const git_signature *account;
    const char *name; /* of the sandbox, for the commit of what was not committed */
    /* Where the last replay ended, and this one's result. Both start as the work's base. */
    git_oid tip;
    git_oid seen;        /* the sandbox's HEAD */
    struct strs adopted; /* the host's own commits that tip reaches and base does not */
    struct strs
        mixed_files; /* files in which the user's uncommitted changes could not be left out */
};
#define OWNED_REBASE CLEANUP(rebase_free)
void rebase_free(struct rebase *rebase);

/* One commit for each of the sandbox's along first parents, and one for the rest. The uncommitted
 * changes that went in are taken out again, and commits that the host has stay as they are. */
bool rebase_work(struct staging_repo *staging, const struct work *work, struct rebase *rebase,
                 struct err *err);

/* The files in which the sandbox took back uncommitted changes that went in, wholly or in part. No
 * commit can show that. Those that the host's file agrees with by now are left out. */
void rebase_list_undone(const struct staging_repo *staging, const struct work *work,
                        struct strs *paths);
