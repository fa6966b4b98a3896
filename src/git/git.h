/* Reads a git repository. A container can write repositories, so the host never runs git in one,
 * and trusts no answer given here. */
#pragma once

#include "config/layout.h"

#include <stdint.h>
#include <sys/stat.h>

/* The real path of the common git folder, which has the objects and hooks; or NULL. */
char *repo_git_folder(const char *repository);
/* The git folder with the index and HEAD, which differs in a linked worktree; or NULL. */
char *repo_own_git_folder(const char *repository);

/* The git folder, if it is one, and those of the submodules within it. */
void repo_git_folders(const char *git_folder, struct strs *git_folders);
bool repo_is_submodule(const char *repository);

/* The linked worktrees that git_folder has records of. */
void repo_worktrees(const char *git_folder, struct strs *worktrees);

/* Every folder that belongs to the checkout's repository: its worktrees and its git folder. */
void repo_related_folders(const char *checkout, struct strs *folders);

/* The index. libgit2 rejects sparse, split and unhashed ones, which git writes with ordinary
 * options, so it is parsed here. */

struct repo_index_entry {
    const char *path; /* from the top of the working tree */
    uint32_t changed, changed_ns, modified, modified_ns, device, inode, mode, uid, gid, size;
    unsigned char id[32];
    unsigned char stage; /* not 0 in a conflict */
    bool is_assumed_unchanged, is_skipped, is_intent_to_add;
};

struct repo_index {
    struct repo_index_entry *items; /* sorted by path; a sparse folder's ends in a slash */
    size_t count;
    uint32_t version;        /* of the index's format */
    struct timespec written; /* when the index was */
    struct arena arena;
};
#define OWNED_REPO_INDEX CLEANUP(repo_index_free)

/* False if the index cannot be read. A repository that has none yet tracks nothing. */
bool repo_index_read(const char *repository, struct repo_index *files);
void repo_index_add(struct repo_index *files, struct repo_index_entry file); /* at the end */
void repo_index_free(struct repo_index *files);

const struct repo_index_entry *repo_index_find(const struct repo_index *files, const char *path);
bool repo_index_in_folder(const struct repo_index *files, const char *folder); /* "": any */

/* Whether the file's exact content is tracked, under any name, and so is in the history too. */
bool repo_has_content(const struct repo_index *tracked, const char *path);
/* By size and mtime, as `git status` checks first. */
bool repo_index_entry_is_unchanged(const struct repo_index_entry *file, const struct stat *info);

/* The configuration that applies to one repository: every level, and each include whose condition
 * holds. libgit2 parses the files, but knows neither GIT_CONFIG_GLOBAL nor `hasconfig:`. */

struct config_entry {
    const char *name; /* as `git config --list` prints it */
    const char *value;
    bool is_exposed; /* a container could have written it, or the include that led to it */
};

struct repo_config {
    struct config_entry *entries; /* a later one wins */
    size_t count;
    struct strs files; /* those that are read, or would be on some condition; they need not exist */
    struct arena arena;
};

/* own is the git folder with the repository's HEAD, and common the one with its objects. */
bool repo_config_load(const struct layout *layout, const char *own, const char *common,
                      struct repo_config *config, struct err *err);
void repo_config_free(struct repo_config *config);

/* These four need no libgit2. The files are the system's and the user's, in git's order. */
void git_config_files(bool with_system, struct strs *files);
void git_user_config_files(struct strs *files); /* as GIT_CONFIG_NOSYSTEM says */
/* The glob that an includeIf's gitdir: pattern stands for, in a file of that folder. */
char *git_gitdir_glob(const char *pattern, const char *folder);
bool git_glob_matches(const char *pattern, const char *text, bool ignores_case);

/* Adds the GIT_CONFIG_KEY_n variables. It needs no libgit2. */
void repo_config_add_variables(struct repo_config *config);

const struct config_entry *repo_config_find(const struct repo_config *config, const char *name);
const char *repo_config_text(const struct repo_config *config, const char *name); /* or "" */
bool repo_config_bool(const struct repo_config *config, const char *name, bool otherwise);

/* core.hooksPath, read without opening the repository: libgit2 refuses one that has an extension
 * that it does not know, such as reftable. */

/* What core.hooksPath may be for a repository. */
struct hooks_paths {
    char *certain;           /* the last value that applies on no condition; may be NULL */
    struct strs conditional; /* later ones, from files that an includeIf names */
    char *unreadable;        /* a file that git would read and we could not; may be NULL */
};
#define OWNED_HOOKS_PATHS CLEANUP(hooks_paths_free)
void hooks_paths_free(struct hooks_paths *paths);

/* The values of the system's and the user's configuration. Both calls fail only without libgit2. */
bool hooks_paths_of_user(struct hooks_paths *paths, struct err *err);
/* Those, and then the repository's own. Each comes out as an absolute path. */
bool hooks_paths_of_repo(const char *repository, const struct hooks_paths *of_user,
                         struct hooks_paths *paths, struct err *err);

/* The configuration format, from bytes. libgit2 parses only files, and opens whatever they include,
 * so a hostile one could make it read elsewhere or wait on a FIFO. */

enum {
    GITCONFIG_KEY_MAX = 1024,
    GITCONFIG_ENTRIES_MAX = 20000
};

struct extent {
    size_t from, to;
};

struct gitconfig_entry {
    const char *key;   /* as `git config --list` spells it */
    const char *value; /* NULL if it has no "=" */
    struct extent text, header;
};

struct gitconfig {
    struct gitconfig_entry *entries;
    size_t count;
    struct arena arena;
};
#define OWNED_GITCONFIG CLEANUP(gitconfig_free)

/* False for what git would reject, for a NUL byte, and past the limits. */
bool gitconfig_parse(const struct buf *text, struct gitconfig *config);
void gitconfig_free(struct gitconfig *config);

/* {key: [value or null, ...]} */
json_t *gitconfig_values(const struct gitconfig *config);

/* Appends text with these keys given these values, and all else as it was. */
void gitconfig_rewrite(const struct buf *text, const struct gitconfig *config, json_t *values,
                       struct buf *out);

/* The reflogs in a reftable, which libgit2 cannot read. Git's technical/reftable has the format. */

/* Adds the table's entries as lines of a reflog file, the newest of each ref first. */
bool reftable_read_logs(const struct buf *table, struct strs *of_head, struct strs *of_branches,
                        struct err *err);

/* The host and owner in a remote's URL. */

struct remote_url {
    char host[256], owner[256]; /* in lower case, and never a user name or password */
    bool is_ssh;
};

bool remote_url_parse(const char *url, struct remote_url *remote); /* false for a local path */

bool remote_url_is_alias(const struct remote_url *remote); /* a name for ssh, by its look */

/* HOST/OWNER, where an SSH alias counts as github.com. */
char *remote_url_owner(const struct remote_url *remote);

/* Why the URL alone suggests a work account, or NULL. */
const char *remote_url_looks_like_work(const struct remote_url *remote);
