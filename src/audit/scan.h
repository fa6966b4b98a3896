/* One look at the trees. It yields an item for each thing that the host would act on:
 * {kind, path, sign, reach, changed, ...}. Two items differ if their signs do. */
#pragma once

#include "audit/json_bytes.h"
#include "audit/kinds.h"
#include "audit/roots.h"

#define GIT_FILE_PREFIX "gitdir: "

enum {
    AUDIT_FILE_MAX = 1 << 20, /* a larger file is known by its size and ctime, and has no copy */
    AUDIT_BYTES_MAX = 128 << 20,
    AUDIT_ITEMS_MAX = 50000,
    AUDIT_DEPTH_MAX = 100,
    AUDIT_SECONDS_MAX = 120
};

enum scan_level {
    SCAN_TOP_LEVELS, /* for a baseline: the top levels, and the places that were noted before */
    SCAN_PROJECTS,   /* everything but dependency folders */
    SCAN_QUICK,      /* and those for a second, looking at modes only where a folder changed */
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
    json_t *known_folders;       /* an earlier sweep's places */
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
    const char *limit;     /* the one that cut the sweep short, if any */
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

/* The rest is for the sweep's own parts. */

bool audit_scan_within_limits(struct audit_scan *scan);
/* Borrowed, until the next call. */
int audit_scan_parent(struct audit_scan *scan, const char *path, struct err *err);
json_t *audit_scan_add(struct audit_scan *scan, enum audit_kind kind, const char *path,
                       const char *signature, const struct stat *info, enum found_by found_by);
/* Notes a failure, unless it only means that the path is missing. */
void audit_scan_add_error(struct audit_scan *scan, const char *path, const struct err *err);

/* The real path, or NULL if it is outside the trees. Each link on the way becomes an item, and
 * makes the reach indirect. */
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

/* hooks_paths is an object whose keys are the values of core.hooksPath. */
void audit_scan_config(struct audit_scan *scan, const char *file, enum found_by found_by,
                       json_t *hooks_paths);
void audit_scan_hooks_paths(struct audit_scan *scan, const char *base, json_t *hooks_paths);
void audit_scan_hooks(struct audit_scan *scan, const char *folder, enum found_by found_by);
void audit_scan_husky(struct audit_scan *scan, const char *parent, enum found_by found_by);
