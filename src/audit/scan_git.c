/* The part of the scan that knows git's files. */
#include "audit/internal.h"

#include "git/git.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

enum {
    INCLUDE_DEPTH_MAX = 10, /* git's own */
    NESTING_MAX = 32,
};

/* Configuration files, what they include, and the hooks that they choose. */

struct reading {
    struct audit_scan *scan;
    json_t *hooks_paths;
    json_t *seen;
};

static void read_config(struct reading *reading, const char *file, enum found_by found_by,
                        int depth);

/* A path in git's configuration may also start with ~USER. */
static char *expand_path(const char *value, const char *base)
{
    size_t length = strcspn(value, "/");
    OWNED char *name = *value == '~' && length > 1 ? str_ndup(value + 1, length - 1) : NULL;
    const struct passwd *user = name ? getpwnam(name) : NULL;
    return user ? str_fmt("%s%s", user->pw_dir, value + length) : env_absolute(value, base);
}

static void read_entry(struct reading *reading, const char *key, const char *value,
                       const char *folder, int depth)
{
    /* Every value counts, since the conditions on includes can change. */
    if (value && str_eq(key, "core.hookspath"))
        json_object_set_new_nocheck(reading->hooks_paths, value, json_true());
    if (value && config_key_is_include(key) && depth < INCLUDE_DEPTH_MAX) {
        OWNED char *included = expand_path(value, folder);
        read_config(reading, included, FOUND_INDIRECT, depth + 1);
    }
}

static bool read_entries(struct reading *reading, const char *file, const struct buf *text,
                         int depth)
{
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED char *folder = path_parent(file);
    bool parsed = gitconfig_parse(text, &config);
    for (size_t i = 0; i < config.count; i++)
        read_entry(reading, config.entries[i].key, config.entries[i].value, folder, depth);
    return parsed;
}

/* A container may have named the file, so only where it puts the hooks is taken from it. */
static void read_outside(struct reading *reading, const char *file, const char *real, int depth)
{
    struct err err;
    struct stat info;
    OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
    OWNED char *parent = path_parent(real);
    if (lstat(real, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    OWNED_FD int folder = dir_open(parent, &err);
    if (folder >= 0 && file_read_beneath(folder, path_name(real), &text, &err) &&
        read_entries(reading, file, &text, depth))
        return;
    OWNED char *signature = str_fmt("%lld", (long long)roots_ctime_us(&info));
    json_t *item =
        audit_scan_add(reading->scan, KIND_UNEXAMINED, real, signature, &info, FOUND_INDIRECT);
    json_object_set_new(item, "unread", json_true());
}

static void read_config(struct reading *reading, const char *file, enum found_by found_by,
                        int depth)
{
    OWNED_BUF struct buf text = {0};
    json_t *seen = json_object_get(reading->seen, file);
    if (seen && json_integer_value(seen) <= depth)
        return;
    json_object_set_new_nocheck(reading->seen, file, json_integer(depth));
    /* Our own reference: an include of the same file, spelt otherwise, replaces the scan's. */
    OWNED_JSON json_t *item =
        json_incref(audit_scan_file(reading->scan, KIND_CONFIG, file, found_by, &text));
    if (item) {
        /* Only a file that was read has a mode. */
        if (!read_entries(reading, file, &text, depth) || !json_at(item, "mode"))
            json_object_set_new(item, "unread", json_true());
        return;
    }
    OWNED char *real = path_resolve(file, NULL, ERR_IGNORED);
    if (real && !roots_find(reading->scan->roots, real))
        read_outside(reading, file, real, depth);
}

/* hooks_paths is an object whose keys are the values of core.hooksPath. */
static void scan_config(struct audit_scan *scan, const char *file, enum found_by found_by,
                        json_t *hooks_paths)
{
    OWNED_JSON json_t *seen = json_object();
    read_config(&(struct reading){scan, hooks_paths, seen}, file, found_by, 0);
}

static void read_environment(struct reading *reading)
{
    CLEANUP(repo_config_free) struct repo_config variables = {0};
    repo_config_add_variables(&variables);
    for (size_t i = 0; i < variables.count; i++)
        read_entry(reading, variables.entries[i].name, variables.entries[i].value, "/", 0);
}

/* People with two identities often include a file that lies in the workspace. A variable may be set
 * in one shell and not in the next, so each file that git could read counts. */
void audit_scan_global_config(struct audit_scan *scan)
{
    static const char *const usual[] = {"/etc/gitconfig", "/usr/local/etc/gitconfig",
                                        "/opt/homebrew/etc/gitconfig", "~/.gitconfig"};
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    OWNED_JSON json_t *seen = json_object();
    OWNED_JSON json_t *named =
        scan->named_configs ? json_incref(scan->named_configs) : json_object();
    struct reading reading = {scan, scan->global_hooks_paths, seen};
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    OWNED_STRS struct strs files = {0};
    strs_keep(&files, path_join(folder, "git/config"));
    for (size_t i = 0; i < COUNT(usual); i++)
        strs_keep(&files, env_absolute(usual[i], NULL));
    for (size_t i = 0; i < COUNT(variables); i++) {
        OWNED char *file = env_absolute(env_text(variables[i]), NULL);
        if (*env_text(variables[i]))
            json_object_set_new_nocheck(named, file, json_true());
    }
    const char *file;
    json_t *unused;
    json_object_foreach (named, file, unused)
        strs_add(&files, file);
    for (size_t i = 0; i < files.count; i++)
        read_config(&reading, files.items[i], FOUND_DIRECT, 0);
    read_environment(&reading);
}

/* A folder that core.hooksPath names may hold anything else too. */
static bool is_hook_name(const char *name)
{
    return str_matches_any("pre-* post-* *-msg* update* proc-receive* reference-* push-to-* "
                           "sendemail-* fsmonitor-* p4-* h husky.sh",
                           name, FNM_CASEFOLD);
}

static void scan_hook_files(struct audit_scan *scan, const char *folder, enum found_by found_by,
                            bool is_inner)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = audit_scan_resolve(scan, KIND_HOOK, folder, &found_by);
    if (real)
        audit_scan_list(scan, real, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool holds_only_hooks = is_inner || strcasestr(path_name(folder), "hooks");
        if (str_ends(name, ".sample") || !(holds_only_hooks || is_hook_name(name)))
            continue;
        OWNED char *path = path_join(real, name);
        if (!audit_scan_file(scan, KIND_HOOK, path, found_by, NULL) && !is_inner &&
            str_ends(name, ".d"))
            scan_hook_files(scan, path, found_by, true);
    }
}

static void scan_hooks(struct audit_scan *scan, const char *folder, enum found_by found_by)
{
    scan_hook_files(scan, folder, found_by, false);
}

static void scan_hooks_paths(struct audit_scan *scan, const char *base, json_t *hooks_paths)
{
    const char *named;
    json_t *unused;
    json_object_foreach (hooks_paths, named, unused) {
        OWNED char *folder = expand_path(named, base);
        OWNED char *parent = str_fmt("%s/..", folder);
        scan_hooks(scan, folder, FOUND_INDIRECT);
        /* husky's stubs in .husky/_ run the files of the same names in .husky. */
        if (str_ends(folder, "/_") || str_ends(folder, "/_/"))
            scan_hooks(scan, parent, FOUND_INDIRECT);
    }
}

/* Whatever core.hooksPath says today, the next `npm install` makes git run these. */
void audit_scan_husky(struct audit_scan *scan, const char *parent, enum found_by found_by)
{
    OWNED char *folder = path_join(parent, HUSKY_FOLDER);
    OWNED char *generated = path_join(folder, "_");
    scan_hooks(scan, folder, found_by);
    scan_hooks(scan, generated, found_by);
}

/* Work trees, and the git folders that belong to them. */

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

static json_t *scan_git_folder(struct audit_scan *scan, const char *folder, enum found_by found_by,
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

static void scan_each(struct audit_scan *scan, enum audit_kind kind, const char *folder,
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

static void scan_part(struct audit_scan *scan, const char *folder, const struct part *part,
                      enum found_by found_by, json_t *hooks_paths)
{
    OWNED char *path = path_join(folder, part->path);
    if (part->kind == KIND_CONFIG)
        scan_config(scan, path, found_by, hooks_paths);
    else if (part->kind == KIND_HOOK)
        scan_hooks(scan, path, found_by);
    else if (part->is_folder)
        scan_each(scan, part->kind, path, found_by);
    else
        audit_scan_file(scan, part->kind, path, found_by, NULL);
}

/* A submodule's name may hold slashes, so its git folder can lie at any depth. */
static void scan_nested(struct audit_scan *scan, const char *folder, enum found_by found_by,
                        int nesting)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = audit_scan_resolve(scan, KIND_REDIRECT, folder, &found_by);
    if (!real || nesting > NESTING_MAX || !audit_scan_list(scan, real, &names))
        return;
    OWNED char *head = path_join(real, "HEAD");
    if (roots_stat(scan->roots, head, &(struct stat){0})) {
        scan_git_folder(scan, real, found_by, nesting);
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        OWNED char *path = path_join(real, names.items[i]);
        if (roots_stat(scan->roots, path, &info) && S_ISDIR(info.st_mode))
            scan_nested(scan, path, found_by, nesting + 1);
        else
            free(audit_scan_resolve(scan, KIND_REDIRECT, path, &(enum found_by){found_by}));
    }
}

/* A worktree or submodule of a repository that is not mounted still has its hooks path here. */
static json_t *scan_outside_git_folder(struct audit_scan *scan, const char *folder)
{
    json_t *record = json_object_get(scan->outside_git_folders, folder);
    if (record || !path_is_dir(folder))
        return record;
    json_t *hooks_paths = json_copy(scan->global_hooks_paths);
    OWNED char *above = path_parent(folder);
    OWNED char *common = audit_is_worktree_folder(folder) ? path_parent(above) : str_dup(folder);
    OWNED char *shared = path_join(common, "config");
    OWNED char *own = path_join(folder, "config.worktree");
    scan_config(scan, shared, FOUND_INDIRECT, hooks_paths);
    scan_config(scan, own, FOUND_INDIRECT, hooks_paths);
    record = json_pack("{s:o}", "hooks_paths", hooks_paths);
    json_object_set_new_nocheck(scan->outside_git_folders, folder, record);
    return record;
}

/* The git folder that a file names. */
static json_t *follow_pointer(struct audit_scan *scan, const char *file, const char *prefix,
                              int nesting)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *target = roots_pointer(scan->roots, scan->layout, file, prefix, &links);
    for (size_t i = 0; i < links.count; i++)
        free(audit_scan_resolve(scan, KIND_REDIRECT, links.items[i],
                                &(enum found_by){FOUND_INDIRECT}));
    if (!target || nesting > NESTING_MAX)
        return NULL;
    return roots_find(scan->roots, target)
               ? scan_git_folder(scan, target, FOUND_INDIRECT, nesting + 1)
               : scan_outside_git_folder(scan, target);
}

static void join_common(struct audit_scan *scan, const char *folder, json_t *record, int nesting)
{
    OWNED char *file = path_join(folder, "commondir");
    json_t *common = follow_pointer(scan, file, "", nesting);
    if (!common || common == record)
        return;
    if (json_at(common, "common"))
        json_object_set(record, "common", json_at(common, "common"));
    json_object_update(json_at(record, "hooks_paths"), json_at(common, "hooks_paths"));
}

static json_t *scan_git_folder(struct audit_scan *scan, const char *folder, enum found_by found_by,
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
            scan_part(scan, folder, part, found_by, json_at(record, "hooks_paths"));
    if (file_exists(dir, "commondir"))
        join_common(scan, folder, record, nesting);
    /* The hooks that a push triggers run in the git folder. */
    scan_hooks_paths(scan, folder, json_at(record, "hooks_paths"));
    for (size_t i = 0; i < COUNT(nests); i++) {
        OWNED char *nest = path_join(folder, nests[i]);
        if (file_exists(dir, nests[i]))
            scan_nested(scan, nest, found_by, nesting + 1);
    }
    return record;
}

json_t *audit_scan_git_folder(struct audit_scan *scan, const char *folder, enum found_by found_by)
{
    return scan_git_folder(scan, folder, found_by, 0);
}

/* git writes `description` when it makes a repository, and never again. */
static void add_repository(struct audit_scan *scan, const char *folder, const struct stat *info,
                           enum found_by found_by)
{
    struct stat made;
    OWNED char *inode = str_fmt("%llu", (unsigned long long)info->st_ino);
    OWNED char *description = path_join(folder, "description");
    json_t *item = audit_scan_add(scan, KIND_REPOSITORY, folder, inode, info, found_by);
    int dir = audit_scan_parent(scan, description, ERR_IGNORED);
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
        OWNED char *outside = path_resolve(named, NULL, ERR_IGNORED);
        if (outside && !roots_find(scan->roots, outside))
            record = scan_outside_git_folder(scan, outside);
    } else if (!roots_stat(scan->roots, real, &info)) {
        return;
    } else if (S_ISDIR(info.st_mode)) {
        add_repository(scan, real, &info, found_by);
        record = audit_scan_git_folder(scan, real, found_by);
    } else {
        audit_scan_file(scan, KIND_GIT_FILE, real, found_by, NULL);
        record = follow_pointer(scan, real, GIT_FILE_PREFIX, 0);
    }
    /* A pointer that leads nowhere makes no repository. */
    if (record)
        json_object_set_nocheck(scan->work_trees, folder, record);
    scan_hooks_paths(scan, folder, json_at(record, "hooks_paths"));
}
