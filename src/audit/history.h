/* Reads git's objects and reflogs in a repository that a container can write. */
#pragma once

#include "audit/scan.h"
#include "git/git2.h"

/* Objects, read by libgit2 from one object folder. No configuration or alternate is read, so a
 * repository's extensions do not matter. libgit2 opens files by path and can block, so use these
 * calls only under objects_in_child. */

struct objects {
    const struct strs *roots;
    const char *git_folder;
    git_odb *odb;
    git_repository *repository; /* no more than a wrapper of odb */
};

/* Calls work in a child process with a deadline and a memory cap. NULL if it passed either. */
json_t *objects_in_child(json_t *(*work)(void *context), void *context);

/* When the object was written, if it has not been packed since; else 0. */
int64_t objects_written_us(const struct objects *objects, const char *id);
/* Whether it is loose, and lacks the compression level of image/root/etc/sandbox/gitconfig.
 * A program inside can choose another, so this only tells an honest git's work from the host's. */
bool objects_written_outside(const struct objects *objects, const char *id);

/* A commit that is missing, or whose kind of id libgit2 does not know, reads as empty. */
bool objects_read(struct objects *objects, const char *id, git_object_t type, struct buf *content,
                  struct err *err);

struct tree_file {
    char id[65]; /* empty if there is no file at the path */
    uint32_t mode;
};
/* Fails if the commit or one of its trees is missing. */
bool objects_find_file(struct objects *objects, const char *commit, const char *path,
                       struct tree_file *file, struct err *err);

void objects_close(struct objects *objects);

/* Reflogs, which tell a commit that was made here from one that was fetched. */

enum commit_origin {
    ORIGIN_NO_COMMIT,
    ORIGIN_AUTHORED, /* its author is whoever made it */
    ORIGIN_AMENDED,  /* it may keep the author of the one before */
    ORIGIN_PICKED,   /* rebased, picked or applied: it keeps its author */
    ORIGIN_PLUMBING, /* a ref was set by plumbing, which leaves no message */
};

struct signature {
    char email[256]; /* in lower case */
    int64_t time;
};

struct reflog_entry {
    char old[65], new[65];
    struct signature who;
    enum commit_origin origin;
};

/* *rebasing carries over from line to line, and starts false. */
bool reflog_parse(const char *line, bool *rebasing, struct reflog_entry *entry);

typedef bool reflog_visitor(void *context, const struct reflog_entry *entry, struct err *err);
/* Visits each entry that made a commit, in the logs of HEAD and the branches that changed since. */
bool reflog_walk(const struct strs *roots, const char *git_folder, int64_t since_us,
                 reflog_visitor *visit, void *context, struct err *err);

/* header is "author" or "committer". */
bool reflog_commit_signature(const char *commit, const char *header, struct signature *signature);
