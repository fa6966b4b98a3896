/* Work trees, and the git folders that belong to them. */
#include "audit/sweep.h"

#include "base/path.h"
#include "base/platform.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    NESTING_MAX = 32
};

/* What git acts on in a git folder. */
static const struct part {
    const char *path;
    enum kind kind;
    bool is_folder;
} parts[] = {
    {"config", KIND_CONFIG, false},
    {"config.worktree", KIND_CONFIG, false},
    {"hooks", KIND_HOOK, true},
    {"commondir", KIND_COMMONDIR, false},
    {"objects/info/alternates", KIND_REDIRECT, false},
    {"objects/info/http-alternates", KIND_REDIRECT, false},
    {"remotes", KIND_REDIRECT, true},
    {"branches", KIND_REDIRECT, true},
    {"rebase-merge/git-rebase-todo", KIND_REBASE, false},
};

static json_t *examine(struct sweep *sweep, const char *folder, enum reach reach, int nesting);

/* Most parts are missing, and this finds that out without resolving a whole path. */
static bool is_missing(int dir, const char *path)
{
    struct err err;
    OWNED char *first = str_ndup(path, strcspn(path, "/"));
    if (!file_exists(dir, first))
        return true;
    const char *slash = strchr(path, '/');
    OWNED_FD int inner = slash ? dir_open_beneath(dir, first, &err) : -1;
    return inner >= 0 && is_missing(inner, slash + 1);
}

static void sweep_each(struct sweep *sweep, enum kind kind, const char *folder, enum reach reach)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = sweep_resolve(sweep, kind, folder, &reach);
    if (real)
        sweep_list(sweep, real, &names);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = path_join(real, names.items[i]);
        sweep_file(sweep, kind, path, reach, NULL);
    }
}

static void sweep_part(struct sweep *sweep, const char *folder, const struct part *part,
                       enum reach reach, json_t *hooks_paths)
{
    OWNED char *path = path_join(folder, part->path);
    if (part->kind == KIND_CONFIG)
        sweep_config(sweep, path, reach, hooks_paths);
    else if (part->kind == KIND_HOOK)
        sweep_hooks(sweep, path, reach);
    else if (part->is_folder)
        sweep_each(sweep, part->kind, path, reach);
    else
        sweep_file(sweep, part->kind, path, reach, NULL);
}

/* A submodule's name may hold slashes, so its git folder can lie at any depth. */
static void sweep_nested(struct sweep *sweep, const char *folder, enum reach reach, int nesting)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = sweep_resolve(sweep, KIND_REDIRECT, folder, &reach);
    if (!real || nesting > NESTING_MAX || !sweep_list(sweep, real, &names))
        return;
    OWNED char *head = path_join(real, "HEAD");
    if (trees_stat(sweep->trees, head, &(struct stat){0})) {
        examine(sweep, real, reach, nesting);
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        OWNED char *path = path_join(real, names.items[i]);
        if (trees_stat(sweep->trees, path, &info) && S_ISDIR(info.st_mode))
            sweep_nested(sweep, path, reach, nesting + 1);
        else
            free(sweep_resolve(sweep, KIND_REDIRECT, path, &(enum reach){reach}));
    }
}

/* A worktree or submodule of a repository that is not mounted still has its hooks path here. */
static json_t *examine_outside(struct sweep *sweep, const char *folder)
{
    json_t *record = json_object_get(sweep->outside_git_folders, folder);
    if (record || !path_is_dir(folder))
        return record;
    json_t *hooks_paths = json_copy(sweep->global_hooks_paths);
    OWNED char *above = path_parent(folder);
    OWNED char *common = is_worktree_folder(folder) ? path_parent(above) : str_dup(folder);
    OWNED char *shared = path_join(common, "config");
    OWNED char *own = path_join(folder, "config.worktree");
    sweep_config(sweep, shared, REACH_INDIRECT, hooks_paths);
    sweep_config(sweep, own, REACH_INDIRECT, hooks_paths);
    record = json_pack("{s:o}", "hooks_paths", hooks_paths);
    json_object_set_new_nocheck(sweep->outside_git_folders, folder, record);
    return record;
}

/* The git folder that a file names. */
static json_t *follow(struct sweep *sweep, const char *file, const char *prefix, int nesting)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *target = trees_pointer(sweep->trees, sweep->layout, file, prefix, &links);
    for (size_t i = 0; i < links.count; i++)
        free(sweep_resolve(sweep, KIND_REDIRECT, links.items[i], &(enum reach){REACH_INDIRECT}));
    if (!target || nesting > NESTING_MAX)
        return NULL;
    return trees_holding(sweep->trees, target) ? examine(sweep, target, REACH_INDIRECT, nesting + 1)
                                               : examine_outside(sweep, target);
}

static void join_common(struct sweep *sweep, const char *folder, json_t *record, int nesting)
{
    OWNED char *file = path_join(folder, "commondir");
    json_t *common = follow(sweep, file, "", nesting);
    if (!common || common == record)
        return;
    if (json_at(common, "common"))
        json_object_set(record, "common", json_at(common, "common"));
    json_object_update(json_at(record, "hooks_paths"), json_at(common, "hooks_paths"));
}

static json_t *examine(struct sweep *sweep, const char *folder, enum reach reach, int nesting)
{
    static const char *const nests[] = {"modules", "worktrees"};
    struct err err;
    json_t *record = json_object_get(sweep->git_folders, folder);
    if (record && json_count_at(record, "reach") >= reach)
        return record;
    OWNED_FD int dir = trees_open(sweep->trees, folder, &err);
    if (dir < 0) {
        sweep_trouble(sweep, folder, &err);
        return NULL;
    }
    if (!record) {
        record =
            json_pack("{s:o,s:o,s:o}", "folder", bytes_string(folder), "common",
                      bytes_string(folder), "hooks_paths", json_copy(sweep->global_hooks_paths));
        json_object_set_new_nocheck(sweep->git_folders, folder, record);
    }
    json_object_set_new(record, "reach", json_integer(reach));
    for (const struct part *part = parts; part < parts + COUNT(parts); part++)
        if (!is_missing(dir, part->path))
            sweep_part(sweep, folder, part, reach, json_at(record, "hooks_paths"));
    if (file_exists(dir, "commondir"))
        join_common(sweep, folder, record, nesting);
    /* The hooks that a push triggers run in the git folder. */
    sweep_hooks_paths(sweep, folder, json_at(record, "hooks_paths"));
    for (size_t i = 0; i < COUNT(nests); i++) {
        OWNED char *nest = path_join(folder, nests[i]);
        if (file_exists(dir, nests[i]))
            sweep_nested(sweep, nest, reach, nesting + 1);
    }
    return record;
}

json_t *sweep_git_folder(struct sweep *sweep, const char *folder, enum reach reach)
{
    return examine(sweep, folder, reach, 0);
}

/* git writes `description` when it makes a repository, and never again. */
static void add_repository(struct sweep *sweep, const char *folder, const struct stat *info,
                           enum reach reach)
{
    struct err ignored;
    struct stat made;
    OWNED char *inode = str_fmt("%llu", (unsigned long long)info->st_ino);
    OWNED char *description = path_join(folder, "description");
    json_t *item = sweep_add(sweep, KIND_REPOSITORY, folder, inode, info, reach);
    int dir = sweep_parent(sweep, description, &ignored);
    bool has_one = dir >= 0 && fstatat(dir, "description", &made, AT_SYMLINK_NOFOLLOW) == 0;
    json_object_set_new(item, "made", json_integer(has_one ? PLATFORM_MODIFIED(&made).tv_nsec : 0));
}

void sweep_work_tree(struct sweep *sweep, const char *folder, enum reach reach)
{
    struct stat info;
    OWNED char *named = path_join(folder, ".git");
    OWNED char *real = sweep_resolve(sweep, KIND_GIT_FILE, named, &reach);
    json_t *record = NULL;
    if (!real) {
        struct err ignored;
        OWNED char *outside = path_resolve(named, NULL, &ignored);
        if (outside && !trees_holding(sweep->trees, outside))
            record = examine_outside(sweep, outside);
    } else if (!trees_stat(sweep->trees, real, &info)) {
        return;
    } else if (S_ISDIR(info.st_mode)) {
        add_repository(sweep, real, &info, reach);
        record = sweep_git_folder(sweep, real, reach);
    } else {
        sweep_file(sweep, KIND_GIT_FILE, real, reach, NULL);
        record = follow(sweep, real, GIT_FILE_PREFIX, 0);
    }
    /* A pointer that leads nowhere makes no repository. */
    if (record)
        json_object_set_nocheck(sweep->work_trees, folder, record);
    sweep_hooks_paths(sweep, folder, json_at(record, "hooks_paths"));
}
