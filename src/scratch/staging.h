/* The user's repository, and beside it the staging repository: a private bare one that can read its
 * objects. All that goes to a scratch sandbox or comes from it is made there, so only a merge
 * writes the user's. */
#pragma once

#include "git/git.h"
#include "git/git2.h"

enum {
    STAGING_FILE_MAX = 512 << 20,
    STAGING_BYTES_MAX = 2047 << 20, /* of uncommitted work going in, and of all work coming back */
    STAGING_TRIES = 4,              /* at reading a repository that `git gc` may be at work in */
};

struct staging_repo {
    char *top;        /* of the working tree */
    int tree;         /* the same, open; -1 if it is gone */
    char *git_folder; /* with the index and HEAD; NULL if the repository is gone too */
    char *common;     /* with the objects and the other refs */
    struct repo_config config;
    struct strs sources; /* the repository's folders of objects */

    char *folder; /* the staging repository's */
    git_repository *own;
    git_odb *objects;  /* the staging repository's, then the repository's */
    git_odb *received; /* the staging repository's alone */
    size_t entries_seen;

    /* Only after staging_open_host. */
    git_repository *host;
    git_odb *stored;           /* the repository's objects alone */
    struct reftable *reftable; /* for a repository that keeps its refs in one; the caller sets it */
};
#define STAGING_NONE ((struct staging_repo){.tree = -1})
#define OWNED_STAGING CLEANUP(staging_close)

/* The top of the working tree that holds path. */
char *staging_find_top(const struct layout *layout, const char *path, struct err *err);

/* folder is the staging repository's, and must exist. */
bool staging_open(const struct layout *layout, const char *top, const char *folder,
                  struct staging_repo *staging, struct err *err);
/* For a sandbox that exists, whose working tree may have been removed since. common is the git
 * folder that it had, or "". */
bool staging_reopen(const struct layout *layout, const char *top, const char *common,
                    const char *folder, struct staging_repo *staging, struct err *err);
/* Makes the repository ready for reading refs and attributes, and for writing. */
bool staging_open_host(struct staging_repo *staging, struct err *err);
/* Another handle on it, whose attributes come from the files in workdir and from its index, which
 * starts empty. */
bool staging_view(const struct staging_repo *staging, const char *workdir, git_repository **view,
                  struct err *err);
/* The user's core.attributesFile or core.excludesFile, which need not exist. */
char *staging_rules_file(const struct staging_repo *staging, const char *setting,
                         const char *usual_name);
/* Adds a [core] section with the settings that decide how files are read and written. */
void staging_add_core_config(const struct staging_repo *staging, struct buf *text);
bool staging_has_reftable(const struct staging_repo *staging);
/* Keeps other merges out of the repository, and sandboxes from starting on half of one. */
enum staging_use {
    STAGING_READING,
    STAGING_MERGING
};
int staging_lock(const char *top, enum staging_use use, struct err *err);

/* A job that inherits an open staging_repo calls this, or a FIFO could stop it. */
void staging_arm_fifo_alarm(void);
void staging_close(struct staging_repo *staging);

/* Refuses links in a git folder that a container can write: libgit2 follows them as it writes
 * objects, refs and their logs. */
bool staging_check_git_folder(const struct staging_repo *staging, const struct layout *layout,
                              struct err *err);

/* The real paths of the hooks, of their folder, and of each file that the configuration includes.
 */
void staging_list_executed(const struct staging_repo *staging, struct strs *paths);

/* Takes libgit2's result. On a failure, adds its message to what we were doing. The cause is
 * ENOENT if an object is missing. */
bool git_ok(int result, struct err *err, const char *doing);

/* An id of all zeros stands for no commit, and for the empty tree. Its text is "". */
struct oid_text {
    char text[GIT_OID_HEXSZ + 1];
};
struct oid_text oid_text(const git_oid *id);
git_oid oid_from(const char *text);
bool oid_is_none(const git_oid *id);
bool oid_same(const git_oid *a, const git_oid *b);

bool staging_tree_of(const struct staging_repo *staging, const git_oid *commit, git_oid *tree,
                     struct err *err);

#define OWNED_GIT(type) CLEANUP(type##_release) type
#define GIT_RELEASER(type)                           \
    static inline void type##_release(type **object) \
    {                                                \
        if (*object)                                 \
            git2.type##_free(*object);               \
    }
GIT_RELEASER(git_blob)
GIT_RELEASER(git_commit)
GIT_RELEASER(git_config)
GIT_RELEASER(git_diff)
GIT_RELEASER(git_filter_list)
GIT_RELEASER(git_index)
GIT_RELEASER(git_odb)
GIT_RELEASER(git_odb_object)
GIT_RELEASER(git_packbuilder)
GIT_RELEASER(git_reference)
GIT_RELEASER(git_repository)
GIT_RELEASER(git_revwalk)
GIT_RELEASER(git_signature)
GIT_RELEASER(git_tree)
GIT_RELEASER(git_tree_entry)
GIT_RELEASER(git_treebuilder)
