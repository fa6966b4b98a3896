/* Git's objects, read by libgit2 from one object folder. No configuration or alternate is read, so
 * a repository's extensions do not matter. libgit2 opens files by path and can block, so use these
 * calls only under objects_in_child. */
#pragma once

#include "audit/roots.h"
#include "git/git2.h"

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
