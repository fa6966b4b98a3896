/* Turns a sandbox's work into commits of our own making, in the store. */
#pragma once

#include "scratch/work.h"

struct replay {
    const git_signature *account;
    const char *name; /* of the sandbox, for the commit of what was not committed */
    /* Where the last replay ended, and this one's result. Both start as the work's base. */
    git_oid tip;
    git_oid seen;          /* the sandbox's HEAD */
    struct strs adopted;   /* the host's own commits that tip reaches and base does not */
    struct strs entangled; /* files in which the user's uncommitted changes could not be left out */
};
#define OWNED_REPLAY CLEANUP(replay_free)
void replay_free(struct replay *replay);

/* One commit for each of the sandbox's along first parents, and one for the rest. The uncommitted
 * changes that went in are taken out again, and commits that the host has stay as they are. */
bool replay_work(struct depot *depot, const struct work *work, struct replay *replay,
                 struct err *err);

/* The files in which the sandbox took back uncommitted changes that went in, wholly or in part. No
 * commit can show that. Those that the host's file agrees with by now are left out. */
void replay_list_undone(const struct depot *depot, const struct work *work, struct strs *paths);
