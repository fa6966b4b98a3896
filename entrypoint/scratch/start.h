/* What the sandbox starts from. git works it out in a stand-in for the host's repository, which
 * has the host's refs, index and rules, and those of its files that differ from the index. */
#pragma once

#include "entrypoint/scratch/git.h"
#include "protocol/frame.h"

#define PATH_INCOMING PATH_SCRATCH_STORE "/incoming" /* the stand-in's git folder */
#define PATH_INCOMING_TREE PATH_INCOMING "/tree"

struct start {
    char *head;           /* "" if there is no commit */
    char *branch;         /* "" if HEAD is detached */
    char *tree;           /* with the uncommitted changes */
    bool is_dirty;        /* whether that is not HEAD's */
    struct buf added;     /* the paths that the index has and HEAD has not */
    struct strs restored; /* those of `restore` that the index had changed */
    struct strs refs;     /* "ID NAME" of the default branch and the tags */
    char *origin_head;    /* the branch that origin/HEAD names, or NULL */
};
#define OWNED_START CLEANUP(start_free)
void start_free(struct start *start);

/* git works in the stand-in from start_open until start_finish has succeeded. */
bool start_open(const struct frame *fill, struct start *start, struct err *err);
bool start_answer(const struct frame *question, struct buf *reply, struct err *err);
bool start_finish(const struct frame *fill, const struct buf *changed, struct start *start,
                  struct err *err);
