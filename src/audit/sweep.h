/* One look at the trees. It yields an item for each thing that the host would act on:
 * {kind, path, sign, reach, changed, ...}. Two items differ if their signs do. */
#pragma once

#include "audit/bytes.h"
#include "audit/kinds.h"
#include "audit/trees.h"

#define GIT_FILE_PREFIX "gitdir: "

enum {
    SWEEP_FILE_MAX = 1 << 20, /* a larger file is known by its size and ctime, and has no copy */
    SWEEP_BYTES_MAX = 128 << 20,
    SWEEP_ITEMS_MAX = 50000,
    SWEEP_DEPTH_MAX = 100,
    SWEEP_SECONDS_MAX = 120
};

enum effort {
    EFFORT_SURFACE,  /* for a baseline: the top levels, and the places that were noted before */
    EFFORT_PROJECTS, /* everything but dependency folders */
    EFFORT_BRISK,    /* and those for a second, looking at modes only where a folder changed */
    EFFORT_FULL,
};

/* How an item was found, which says what its absence from the baseline means. */
enum reach {
    REACH_INDIRECT, /* something else points at it, so it may be any old file */
    REACH_DIRECT,
    REACH_COVERED, /* the baseline looked here, so it is new */
};

struct sweep {
    const struct layout *layout;
    const struct pin *pin;
    const struct strs *trees;
    enum effort effort;
    int copies;                  /* a folder that gets each file under its digest; -1 for none */
    struct strs *new_copies;     /* gets the name of each that was not there */
    int covered_depth;           /* the baseline's */
    int64_t since;               /* when the last container started */
    json_t *hints;               /* an earlier sweep's places */
    json_t *named_configs;       /* optional; as in the baseline, and added to */
    json_t *items;               /* by item_key */
    json_t *places;              /* {folder that has items: whether it is among dependencies} */
    json_t *git_folders;         /* {folder: {folder, reach, common, hooks_paths}} */
    json_t *outside_git_folders; /* {folder: {hooks_paths}} */
    json_t *work_trees;          /* {top: its git folder's record} */
    json_t *global_hooks_paths;
    struct strs env_files; /* .env, .envrc and the like, with EFFORT_PROJECTS */
    int depth;             /* of the last level that was listed whole */
    bool unswept;          /* some dependency folders were left out */
    const char *limit;     /* the one that cut the sweep short, if any */
    int64_t deadline;
    size_t bytes;
    char *open_path; /* the last folder opened, since its entries come in a row */
    int open_fd;
};

/* The caller fills in the members up to named_configs. */
void sweep_run(struct sweep *sweep);
void sweep_free(struct sweep *sweep);

char *item_key(enum kind kind, const char *path);
enum kind item_kind(json_t *item);

bool sweep_keep_copy(const struct sweep *sweep, const char *digest, const struct buf *content);

/* The rest is for the sweep's own parts. */

bool sweep_goes_on(struct sweep *sweep);
/* Borrowed, until the next call. */
int sweep_parent(struct sweep *sweep, const char *path, struct err *err);
json_t *sweep_add(struct sweep *sweep, enum kind kind, const char *path, const char *sign,
                  const struct stat *info, enum reach reach);
/* Notes a failure, unless it only means that the path is missing. */
void sweep_trouble(struct sweep *sweep, const char *path, const struct err *err);

/* The real path, or NULL if it is outside the trees. Each link on the way becomes an item, and
 * makes the reach indirect. */
char *sweep_resolve(struct sweep *sweep, enum kind kind, const char *path, enum reach *reach);
/* The file's item, or NULL. content is optional. */
json_t *sweep_file(struct sweep *sweep, enum kind kind, const char *path, enum reach reach,
                   struct buf *content);
bool sweep_list(struct sweep *sweep, const char *folder, struct strs *names);
char *sweep_pointer(const struct sweep *sweep, const char *file, const char *prefix);

void sweep_global_config(struct sweep *sweep);
void sweep_work_tree(struct sweep *sweep, const char *folder, enum reach reach);
json_t *sweep_git_folder(struct sweep *sweep, const char *folder, enum reach reach);

/* hooks_paths is an object whose keys are the values of core.hooksPath. */
void sweep_config(struct sweep *sweep, const char *file, enum reach reach, json_t *hooks_paths);
void sweep_hooks_paths(struct sweep *sweep, const char *base, json_t *hooks_paths);
void sweep_hooks(struct sweep *sweep, const char *folder, enum reach reach);
void sweep_husky(struct sweep *sweep, const char *parent, enum reach reach);
