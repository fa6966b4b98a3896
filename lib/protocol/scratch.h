/* Where things are in a scratch sandbox. docs/protocol.md describes the conversations. */
#pragma once

#define PATH_PROJECT "/workspace/project"

#define VAR_SCRATCH_ID "SANDBOX_ID"
#define VAR_SCRATCH_MODE "SANDBOX_MODE"

/* The `place` of a SCRATCH_FILE. */
#define DEST_GIT "git"     /* a git folder that stands in for the host's */
#define DEST_RULES "rules" /* its working tree: a .gitignore or .gitattributes, only to read */
#define DEST_TREE "tree"   /* its working tree: a file to add */
#define DEST_AGENT_FILES "offered" /* root's, in PATH_AGENT_FILES */
#define DEST_HOME "home"

/* Files of our own in DEST_GIT. */
#define GIT_ENTRIES "entries" /* the host's index, for `update-index -z --index-info` */
#define GIT_ABSENT "absent"   /* the paths whose content a partial clone has not fetched */
#define GIT_GLOBAL_ATTRIBUTES "info/global-attributes"
#define GIT_LOCAL_IGNORE "ignore"     /* a core.excludesFile that may not stay in the sandbox */
#define GIT_WORKTREE "worktrees/host" /* where the HEAD of a linked worktree is */

/* The `answer` to SCRATCH_ASK has one of these digits for each `path`. */
enum {
    ANSWER_PLAIN = '0',
    ANSWER_IGNORED = 1, /* bits */
    ANSWER_FILTERED = 2
};
