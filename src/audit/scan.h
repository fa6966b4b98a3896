/* One pass over the audited folders. It yields an item for each thing that the host would act on:
 * {kind, path, sign, reach, changed, ...}. `sign` is a signature that differs if the thing does,
 * and `reach` is an enum found_by. */
#pragma once

#include "config/layout.h"
#include "config/mount_spec.h"

#include <sys/stat.h>

/* File names and git's values are bytes, and JSON is Unicode. The audit's values hold the bytes as
 * they are, and these calls carry them in and out. */

json_t *json_bytes_string(const char *bytes); /* NULL gives null */
void json_bytes_set(json_t *object, const char *key, const char *bytes);

/* Without loss: each byte is written as the character of that number. */
void json_bytes_dump(json_t *value, struct buf *out);
json_t *json_bytes_load(const struct buf *text); /* NULL unless it is an object or array */

/* The roots: the folders that the audit covers. Paths are real and absolute, and these calls reach
 * nothing outside the roots and follow no link. */

/* Adds the workspace, the projects folder and each folder that the settings bind writable, and
 * drops each root that lies in another. mounts is optional. */
void roots_add(struct strs *roots, const struct layout *layout, const struct mounts *mounts);
const char *roots_find(const struct strs *roots, const char *path); /* or NULL */

int roots_open(const struct strs *roots, const char *folder, struct err *err);
int roots_open_parent(const struct strs *roots, const char *path, struct err *err);
bool roots_stat(const struct strs *roots, const char *path, struct stat *info);
bool roots_read(const struct strs *roots, const char *path, struct buf *out, struct err *err);

/* Where a file such as .git or commondir points, or NULL. A path that git wrote inside the
 * container becomes the host's. */
char *roots_pointer(const struct strs *roots, const struct layout *layout, const char *file,
                    const char *prefix, struct strs *links);

/* Whether the two differ at most in case, and the disk takes them for one file. */
bool roots_is_other_case(const char *path, const char *other);

int64_t roots_ctime_us(const struct stat *info); /* the ctime, which a container cannot set */

/* The kinds of item. */

enum audit_kind {
    KIND_HOOK,
    KIND_CONFIG,
    KIND_SETTINGS,
    KIND_GIT_FILE,
    KIND_COMMONDIR,
    KIND_REDIRECT,
    KIND_REBASE,
    KIND_BARE,
    KIND_REPOSITORY,
    KIND_SETUID,
    KIND_COMMIT,
    KIND_CHECKOUT,
    KIND_UNEXAMINED,
};

enum undo {
    UNDO_NOTHING,
    UNDO_FILE,
    UNDO_MODE,
};

struct audit_scan;
struct audit_kind_info {
    const char *name;
    const char *danger;
    enum undo undo;
    bool written_whole; /* so a later write on the host leaves nothing of the container's */
    /* Optional: whether a new regular file of this kind is what everyday git makes. */
    bool (*is_ordinary)(const struct audit_scan *scan, const char *path);
};

extern const struct audit_kind_info audit_kinds[];

/* Whether the folder is where git keeps a submodule's or a linked worktree's own files. */
bool audit_is_module_folder(const char *git_folder);
bool audit_is_worktree_folder(const char *git_folder);

/* The scan. */

#define GIT_FILE_PREFIX "gitdir: "
#define HUSKY_FOLDER ".husky"

enum {
    AUDIT_FILE_MAX = 1 << 20, /* a larger file is known by its size and ctime, and has no copy */
    AUDIT_BYTES_MAX = 128 << 20,
    AUDIT_ITEMS_MAX = 50000,
    AUDIT_DEPTH_MAX = 100,
    AUDIT_SECONDS_MAX = 120
};

enum scan_level {
    SCAN_TOP_LEVELS, /* for a baseline: the top levels, and known_folders */
    SCAN_PROJECTS,   /* everything but dependency folders */
    SCAN_QUICK,      /* and dependency folders for one second, looking at modes only where a folder
                        changed */
    SCAN_FULL,
};

/* How an item was found, which says what its absence from the baseline means. */
enum found_by {
    FOUND_INDIRECT, /* something else points at it, so it may be any old file */
    FOUND_DIRECT,
    FOUND_COVERED, /* the baseline looked here, so it is new */
};

struct audit_scan {
    const struct layout *layout;
    const struct pin *pin;
    const struct strs *roots;
    enum scan_level level;
    int copies;                  /* a folder that gets each file under its digest; -1 for none */
    struct strs *new_copies;     /* gets the name of each that was not there */
    int covered_depth;           /* the baseline's */
    int64_t since;               /* when the last container started */
    json_t *known_folders;       /* an earlier scan's item_folders */
    json_t *named_configs;       /* optional; as in the baseline, and added to */
    json_t *items;               /* by audit_item_key */
    json_t *item_folders;        /* {folder that has items: whether it is among dependencies} */
    json_t *git_folders;         /* {folder: {folder, reach, common, hooks_paths}} */
    json_t *outside_git_folders; /* {folder: {hooks_paths}} */
    json_t *work_trees;          /* {top: its git folder's record} */
    json_t *global_hooks_paths;
    struct strs env_files; /* .env, .envrc and the like, with SCAN_PROJECTS */
    int depth;             /* of the last level that was listed whole */
    bool incomplete;       /* some dependency folders were left out */
    const char *limit;     /* the one that cut the scan short, if any */
    int64_t deadline;
    size_t bytes;
    char *open_path; /* the last folder opened, since its entries come in a row */
    int open_fd;
};

/* The caller fills in the members up to named_configs. */
void audit_scan_run(struct audit_scan *scan);
void audit_scan_free(struct audit_scan *scan);

char *audit_item_key(enum audit_kind kind, const char *path);
enum audit_kind audit_item_kind(json_t *item);

bool audit_scan_keep_copy(const struct audit_scan *scan, const char *digest,
                          const struct buf *content);

/* The rest is for the scan's own parts. */

bool audit_scan_within_limits(struct audit_scan *scan);
/* Borrowed, until the next call. */
int audit_scan_parent(struct audit_scan *scan, const char *path, struct err *err);
json_t *audit_scan_add(struct audit_scan *scan, enum audit_kind kind, const char *path,
                       const char *signature, const struct stat *info, enum found_by found_by);
/* Notes a failure, unless it only means that the path is missing. */
void audit_scan_add_error(struct audit_scan *scan, const char *path, const struct err *err);

/* The real path, or NULL if it is outside the roots. Each link on the way becomes an item, and
 * sets found_by to FOUND_INDIRECT. */
char *audit_scan_resolve(struct audit_scan *scan, enum audit_kind kind, const char *path,
                         enum found_by *found_by);
/* The file's item, or NULL. content is optional. */
json_t *audit_scan_file(struct audit_scan *scan, enum audit_kind kind, const char *path,
                        enum found_by found_by, struct buf *content);
bool audit_scan_list(struct audit_scan *scan, const char *folder, struct strs *names);
char *audit_scan_pointer(const struct audit_scan *scan, const char *file, const char *prefix);

void audit_scan_global_config(struct audit_scan *scan);
void audit_scan_work_tree(struct audit_scan *scan, const char *folder, enum found_by found_by);
json_t *audit_scan_git_folder(struct audit_scan *scan, const char *folder, enum found_by found_by);

void audit_scan_husky(struct audit_scan *scan, const char *parent, enum found_by found_by);
