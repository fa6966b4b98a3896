/* Work trees, and the git folders that belong to them. */
#include "audit/scan.h"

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
    enum audit_kind kind;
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

static json_t *examine(struct audit_scan *scan, const char *folder, enum found_by found_by,
                       int nesting);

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

static void audit_scan_each(struct audit_scan *scan, enum audit_kind kind, const char *folder,
                            enum found_by found_by)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = audit_scan_resolve(scan, kind, folder, &found_by);
    if (real)
        audit_scan_list(scan, real, &names);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = path_join(real, names.items[i]);
        audit_scan_file(scan, kind, path, found_by, NULL);
    }
}

static void audit_scan_part(struct audit_scan *scan, const char *folder, const struct part *part,
                            enum found_by found_by, json_t *hooks_paths)
{
    OWNED char *path = path_join(folder, part->path);
    if (part->kind == KIND_CONFIG)
        audit_scan_config(scan, path, found_by, hooks_paths);
    else if (part->kind == KIND_HOOK)
        audit_scan_hooks(scan, path, found_by);
    else if (part->is_folder)
        audit_scan_each(scan, part->kind, path, found_by);
    else
        audit_scan_file(scan, part->kind, path, found_by, NULL);
}

/* A submodule's name may hold slashes, so its git folder can lie at any depth. */
static void audit_scan_nested(struct audit_scan *scan, const char *folder, enum found_by found_by,
                              int nesting)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = audit_scan_resolve(scan, KIND_REDIRECT, folder, &found_by);
    if (!real || nesting > NESTING_MAX || !audit_scan_list(scan, real, &names))
        return;
    OWNED char *head = path_join(real, "HEAD");
    if (roots_stat(scan->roots, head, &(struct stat){0})) {
        examine(scan, real, found_by, nesting);
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        OWNED char *path = path_join(real, names.items[i]);
        if (roots_stat(scan->roots, path, &info) && S_ISDIR(info.st_mode))
            audit_scan_nested(scan, path, found_by, nesting + 1);
        else
            free(audit_scan_resolve(scan, KIND_REDIRECT, path, &(enum found_by){found_by}));
    }
}

/* A worktree or submodule of a repository that is not mounted still has its hooks path here. */
static json_t *examine_outside(struct audit_scan *scan, const char *folder)
{
    json_t *record = json_object_get(scan->outside_git_folders, folder);
    if (record || !path_is_dir(folder))
        return record;
    json_t *hooks_paths = json_copy(scan->global_hooks_paths);
    OWNED char *above = path_parent(folder);
    OWNED char *common = audit_is_worktree_folder(folder) ? path_parent(above) : str_dup(folder);
    OWNED char *shared = path_join(common, "config");
    OWNED char *own = path_join(folder, "config.worktree");
    audit_scan_config(scan, shared, FOUND_INDIRECT, hooks_paths);
    audit_scan_config(scan, own, FOUND_INDIRECT, hooks_paths);
    record = json_pack("{s:o}", "hooks_paths", hooks_paths);
    json_object_set_new_nocheck(scan->outside_git_folders, folder, record);
    return record;
}

/* The git folder that a file names. */
static json_t *follow(struct audit_scan *scan, const char *file, const char *prefix, int nesting)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *target = roots_pointer(scan->roots, scan->layout, file, prefix, &links);
    for (size_t i = 0; i < links.count; i++)
        free(audit_scan_resolve(scan, KIND_REDIRECT, links.items[i],
                                &(enum found_by){FOUND_INDIRECT}));
    if (!target || nesting > NESTING_MAX)
        return NULL;
    return roots_find(scan->roots, target) ? examine(scan, target, FOUND_INDIRECT, nesting + 1)
                                           : examine_outside(scan, target);
}

static void join_common(struct audit_scan *scan, const char *folder, json_t *record, int nesting)
{
    OWNED char *file = path_join(folder, "commondir");
    json_t *common = follow(scan, file, "", nesting);
    if (!common || common == record)
        return;
    if (json_at(common, "common"))
        json_object_set(record, "common", json_at(common, "common"));
    json_object_update(json_at(record, "hooks_paths"), json_at(common, "hooks_paths"));
}

static json_t *examine(struct audit_scan *scan, const char *folder, enum found_by found_by,
                       int nesting)
{
    static const char *const nests[] = {"modules", "worktrees"};
    struct err err;
    json_t *record = json_object_get(scan->git_folders, folder);
    if (record && json_count_at(record, "reach") >= found_by)
        return record;
    OWNED_FD int dir = roots_open(scan->roots, folder, &err);
    if (dir < 0) {
        audit_scan_add_error(scan, folder, &err);
        return NULL;
    }
    if (!record) {
        record = json_pack("{s:o,s:o,s:o}", "folder", json_bytes_string(folder), "common",
                           json_bytes_string(folder), "hooks_paths",
                           json_copy(scan->global_hooks_paths));
        json_object_set_new_nocheck(scan->git_folders, folder, record);
    }
    json_object_set_new(record, "reach", json_integer(found_by));
    for (const struct part *part = parts; part < parts + COUNT(parts); part++)
        if (!is_missing(dir, part->path))
            audit_scan_part(scan, folder, part, found_by, json_at(record, "hooks_paths"));
    if (file_exists(dir, "commondir"))
        join_common(scan, folder, record, nesting);
    /* The hooks that a push triggers run in the git folder. */
    audit_scan_hooks_paths(scan, folder, json_at(record, "hooks_paths"));
    for (size_t i = 0; i < COUNT(nests); i++) {
        OWNED char *nest = path_join(folder, nests[i]);
        if (file_exists(dir, nests[i]))
            audit_scan_nested(scan, nest, found_by, nesting + 1);
    }
    return record;
}

json_t *audit_scan_git_folder(struct audit_scan *scan, const char *folder, enum found_by found_by)
{
    return examine(scan, folder, found_by, 0);
}

/* git writes `description` when it makes a repository, and never again. */
static void add_repository(struct audit_scan *scan, const char *folder, const struct stat *info,
                           enum found_by found_by)
{
    struct err ignored;
    struct stat made;
    OWNED char *inode = str_fmt("%llu", (unsigned long long)info->st_ino);
    OWNED char *description = path_join(folder, "description");
    json_t *item = audit_scan_add(scan, KIND_REPOSITORY, folder, inode, info, found_by);
    int dir = audit_scan_parent(scan, description, &ignored);
    bool has_one = dir >= 0 && fstatat(dir, "description", &made, AT_SYMLINK_NOFOLLOW) == 0;
    json_object_set_new(item, "made", json_integer(has_one ? PLATFORM_MODIFIED(&made).tv_nsec : 0));
}

void audit_scan_work_tree(struct audit_scan *scan, const char *folder, enum found_by found_by)
{
    struct stat info;
    OWNED char *named = path_join(folder, ".git");
    OWNED char *real = audit_scan_resolve(scan, KIND_GIT_FILE, named, &found_by);
    json_t *record = NULL;
    if (!real) {
        struct err ignored;
        OWNED char *outside = path_resolve(named, NULL, &ignored);
        if (outside && !roots_find(scan->roots, outside))
            record = examine_outside(scan, outside);
    } else if (!roots_stat(scan->roots, real, &info)) {
        return;
    } else if (S_ISDIR(info.st_mode)) {
        add_repository(scan, real, &info, found_by);
        record = audit_scan_git_folder(scan, real, found_by);
    } else {
        audit_scan_file(scan, KIND_GIT_FILE, real, found_by, NULL);
        record = follow(scan, real, GIT_FILE_PREFIX, 0);
    }
    /* A pointer that leads nowhere makes no repository. */
    if (record)
        json_object_set_nocheck(scan->work_trees, folder, record);
    audit_scan_hooks_paths(scan, folder, json_at(record, "hooks_paths"));
}
