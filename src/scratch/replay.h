/* Turns a sandbox's work into commits of our own making, in the store. */
#pragma once

#include "scratch/work.h"

struct replay {
    const git_signature *account;
    const char *name; /* of the sandbox, for the commit of what was not committed */
    /* Where the last replay ended, and this one's result. Both start as the work's base. */
    git_oid tip;
    git_oid seen;          /* the sandbox's HEAD */
    struct strs entangled; /* files in which the user's uncommitted changes could not be left out */
};

/* One commit for each of the sandbox's along first parents, and one for the rest. The uncommitted
 * changes that went in are taken out again. */
bool replay_work(struct depot *depot, const struct work *work, struct replay *replay,
                 struct err *err);

/* The uncommitted changes that went in. */
bool replay_lent(struct depot *depot, const struct work *work, struct changes *lent,
                 struct err *err);

/* Whether the sandbox's version takes back a part of what was lent, which no commit can show. */
bool replay_drops_revert(const struct depot *depot, const struct change *lent,
                         const struct version *version);

/* Zeros among the parents are left out. */
bool commit_write(const struct depot *depot, const git_signature *author,
                  const git_signature *committer, const char *message, const git_oid *tree,
                  const git_oid parents[2], git_oid *id, struct err *err);
