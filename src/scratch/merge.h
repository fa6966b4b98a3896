/* The steps of a merge, which merge.c takes in this order: rebase_work makes commits of the work,
 * merge_plan makes HEAD's next commit of those, and checkout_run writes it to the repository. */
#pragma once

#include "scratch/work.h"

struct rebase {
    const git_signature *account;
    const char *name;    /* of the sandbox, for the commit of what was not committed */
    const char *message; /* optional: for that commit */
    /* Where to go on from, and then the result. Both are the work's base at first. */
    git_oid tip;
    git_oid head;          /* the sandbox's HEAD */
    struct strs adopted;   /* the host's own commits that tip reaches and base does not */
    struct strs entangled; /* where the uncommitted changes that went in could not be taken out */
};
void rebase_free(struct rebase *rebase);

/* One commit for each of the sandbox's along first parents, and one for the rest. The uncommitted
 * changes that went in are taken out again, and commits that the host has stay as they are. */
bool rebase_work(struct staging_repo *staging, const struct work *work, struct rebase *rebase,
                 struct err *err);

/* The files in which the sandbox took back uncommitted changes that went in, wholly or in part. No
 * commit can show that. Those that the host's file agrees with by now are left out. */
void rebase_list_undone(const struct staging_repo *staging, const struct work *work,
                        struct strs *paths);

/* Why a merge stopped at the branch. */
struct merge_blocker {
    const char *outcome; /* conflict, dirty or untrusted; NULL if nothing is in the way */
    const char *why;
    const char *hint; /* ends in "run": the report adds the git command */
    struct strs paths;
};

/* The first kind of blocker is the one that is reported. path may be NULL. */
void merge_blocker_add(struct merge_blocker *blocker, const char *outcome, const char *why,
                       const char *hint, const char *path);

struct merge {
    const struct work *work;
    const struct rebase *rebase;
    const char *branch;
    const char *message; /* optional: for the commit that HEAD gets */
    git_oid head;
    git_oid tip;       /* the rebase's, or a commit of the user's on top of it */
    git_oid merged;    /* the rebase's tip when it was last merged, or else the work's base */
    git_oid merged_as; /* the commit that HEAD got for that */

    git_oid branch_commit; /* zeros if any branch would bring back commits that HEAD has dropped */
    git_oid result;        /* HEAD's next commit; zeros if there is a blocker */
    struct merge_blocker blocker;
};

/* What the user has made of the last merge. */
enum earlier_merge {
    EARLIER_IN_HEAD, /* or there was none */
    EARLIER_REBASED, /* HEAD has all its changes, in other commits */
    EARLIER_IN_PART,
    EARLIER_UNDONE
};
bool merge_find_earlier(struct staging_repo *staging, const struct merge *merge,
                        enum earlier_merge *earlier, struct err *err);

/* It writes only to the staging repository. */
bool merge_plan(struct staging_repo *staging, struct merge *merge, struct err *err);

/* After a plan with no blocker. With only_branch they change the branch's commit, else the result.
 */
bool merge_squash(const struct staging_repo *staging, struct merge *merge, bool only_branch,
                  struct err *err);
bool merge_use_message(const struct staging_repo *staging, struct merge *merge, bool only_branch,
                       struct err *err);

struct checkout {
    git_oid from, to;
    const struct changes *changes; /* between those */
    const char *why;               /* for the reflog */
    bool only_checks;
};

/* Moves HEAD, the index and the files, or leaves all as they were. It holds git's lock on the index
 * from its first look until HEAD has moved. With a blocker it succeeds, and has changed nothing. A
 * failure may pass if HEAD was no longer at `from`. */
bool checkout_run(struct staging_repo *staging, const struct checkout *checkout,
                  struct merge_blocker *blocker, struct err *err);

/* Whether the repository has the sandbox's files and commits. work.unsaved is not looked at. */
bool scratch_is_merged(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct fetched_work *fetched);

/* Only if the branch of HEAD has all of it. fetched may be empty. */
void scratch_remove_merged_branch(const struct sandbox *sandbox, const struct scratch *scratch,
                                  struct fetched_work *fetched);
