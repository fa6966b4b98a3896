#include "scratch/checkout_plan.h"

#include "base/path.h"
#include "os/backoff.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Both mirror the working tree, so each file is in exactly one of the three. */
#define NEW CHECKOUT_FOLDER "/new/"
#define OLD CHECKOUT_FOLDER "/old/"
#define HERE ""

/* A mode of 0 makes no folder. */
static int open_parent(const struct staging_repo *staging, const char *found, const char *path,
                       mode_t mode, struct err *err)
{
    OWNED char *parent = str_fmt("%s%.*s", found, (int)(path_name(path) - path), path);
    return dir_make_beneath(staging->tree, parent, mode, err);
}

static bool find(const struct staging_repo *staging, const char *found, const char *path,
                 struct stat *info)
{
    struct err none;
    OWNED_FD int folder = open_parent(staging, found, path, 0, &none);
    return folder >= 0 && fstatat(folder, path_name(path), info, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_file(const struct staging_repo *staging, const char *found, const char *path)
{
    struct stat info;
    return find(staging, found, path, &info) && !S_ISDIR(info.st_mode);
}

/* Removes a folder that holds only folders. */
static void remove_if_empty(int parent, const char *name)
{
    struct err ignored;
    OWNED_FD int folder = dir_open_beneath(parent, name, &ignored);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, &ignored))
        return;
    for (size_t i = 0; i < names.count; i++)
        remove_if_empty(folder, names.items[i]);
    (void)unlinkat(parent, name, AT_REMOVEDIR);
}

static bool move(const struct staging_repo *staging, const char *from, const char *to,
                 const char *path, struct err *err)
{
    const char *name = path_name(path);
    OWNED_FD int source = open_parent(staging, from, path, 0, err);
    OWNED_FD int target = source < 0 ? -1 : open_parent(staging, to, path, 0777, err);
    if (target < 0)
        return err_context(err, "%s", path);
    remove_if_empty(target, name);
    return renameat(source, name, target, name) == 0 || err_sys(err, "cannot replace %s", path);
}

/* A submodule's folder goes only if it is empty, as with git. */
static void remove_empty_folders(const struct staging_repo *staging, const char *path)
{
    struct err ignored;
    OWNED char *rest = str_fmt("%s/", path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        OWNED_FD int folder = open_parent(staging, HERE, rest, 0, &ignored);
        if (folder >= 0 && unlinkat(folder, path_name(rest), AT_REMOVEDIR) < 0 && errno != ENOENT)
            return;
    }
}

static bool is_written(const struct checkout_plan *plan, size_t at)
{
    git_filemode_t mode = plan->changes->items[at].after.mode;
    return mode && mode != GIT_FILEMODE_COMMIT && !plan->entries[at].is_skipped;
}

/* A file that only its owner could read stays that way. */
static mode_t permissions(const struct staging_repo *staging, const struct change *change)
{
    struct stat info;
    mode_t mode = 0666;
    if (find(staging, HERE, change->path, &info) && S_ISREG(info.st_mode))
        mode &= info.st_mode;
    return change->after.mode == GIT_FILEMODE_BLOB_EXECUTABLE ? mode | (mode & 0444) >> 2 : mode;
}

static bool write_content(const struct checkout_plan *plan, int folder, const struct change *change,
                          struct err *err)
{
    const char *name = path_name(change->path);
    OWNED_GIT(git_blob) *blob = NULL;
    if (!git_ok(git2.git_blob_lookup(&blob, plan->view, &change->after.id), err, "reading it"))
        return false;
    struct buf raw = {.data = (char *)git2.git_blob_rawcontent(blob),
                      .len = (size_t)git2.git_blob_rawsize(blob)};
    if (change->after.mode == GIT_FILEMODE_LINK) {
        OWNED char *target = str_ndup(raw.data, raw.len);
        if (!repo_config_bool(&plan->staging->config, "core.symlinks", true))
            return file_write_new(folder, name, &raw, 0666, err);
        return symlinkat(target, folder, name) == 0 || err_sys(err, "cannot make a link");
    }
    git_blob_filter_options options = {.version = GIT_BLOB_FILTER_OPTIONS_VERSION};
    git_buf content = {0};
    bool ok = git_ok(git2.git_blob_filter(&content, blob, change->path, &options), err,
                     "converting line ends") &&
              file_write_new(folder, name, &(struct buf){.data = content.ptr, .len = content.size},
                             permissions(plan->staging, change), err);
    git2.git_buf_dispose(&content);
    return ok;
}

/* The disk itself says which names it takes for the same, whatever its rules for case are. */
static bool check_distinct(const struct checkout_plan *plan, size_t at, struct err *err)
{
    const char *path = plan->changes->items[at].path;
    OWNED char *part = str_dup(path);
    struct stat taken, other;
    while (!find(plan->staging, NEW, part, &taken)) {
        if (!strchr(part, '/'))
            return true;
        *strrchr(part, '/') = '\0';
    }
    if (S_ISDIR(taken.st_mode) && !str_eq(part, path))
        return true;
    const char *twin = "another";
    for (size_t i = 0; i < at; i++) {
        const char *earlier = plan->changes->items[i].path;
        if (find(plan->staging, NEW, earlier, &other) &&
            (other.st_ino == taken.st_ino || strncasecmp(earlier, part, strlen(part)) == 0))
            twin = earlier;
    }
    err_refuse(err, "to write both %s and %s: this disk takes them for one name", twin, path);
    return err_hint(err, "Rename one inside, then merge again.");
}

/* git ignores it, so that no `git add -A` commits what a killed merge has left there. */
static bool make_own_folder(const struct staging_repo *staging, struct err *err)
{
    OWNED_BUF struct buf rules = {0};
    if (!dir_remove_tree(staging->tree, CHECKOUT_FOLDER, err))
        return false;
    OWNED_FD int folder = dir_make_beneath(staging->tree, CHECKOUT_FOLDER, 0777, err);
    buf_add(&rules, "*\n");
    return folder >= 0 && file_write_new(folder, ".gitignore", &rules, 0666, err);
}

static bool write_new_files(const struct checkout_plan *plan, struct err *err)
{
    if (!make_own_folder(plan->staging, err))
        return false;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (!is_written(plan, i))
            continue;
        if (!check_distinct(plan, i, err))
            return false;
        OWNED_FD int folder = open_parent(plan->staging, NEW, change->path, 0777, err);
        if (folder < 0 || !write_content(plan, folder, change, err))
            return err_context(err, "%s", change->path);
    }
    return true;
}

/* An editor may have saved the file while the new ones were written. */
static bool move_aside(const struct checkout_plan *plan, size_t at, struct err *err)
{
    const char *path = plan->changes->items[at].path;
    const struct timespec *checked = &plan->entries[at].modified;
    struct stat info;
    if (!find(plan->staging, HERE, path, &info) || S_ISDIR(info.st_mode))
        return true;
    if (info.st_mtime == checked->tv_sec && PLATFORM_MODIFIED(&info).tv_nsec == checked->tv_nsec)
        return move(plan->staging, HERE, OLD, path, err);
    err_set(err, "%s changed meanwhile", path);
    return backoff_mark_retryable(err);
}

/* Removals come first, since a file may take a folder's place. */
static bool swap_files(const struct checkout_plan *plan, struct err *err)
{
    const struct staging_repo *staging = plan->staging;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const char *path = plan->changes->items[i].path;
        if (is_written(plan, i) || plan->entries[i].is_skipped)
            continue;
        if (!move_aside(plan, i, err))
            return false;
        remove_empty_folders(staging, path);
    }
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (change->after.mode == GIT_FILEMODE_COMMIT && !plan->entries[i].is_skipped) {
            OWNED_FD int folder = dir_make_beneath(staging->tree, change->path, 0777, err);
            if (folder < 0)
                return false;
        }
        if (!is_written(plan, i))
            continue;
        if (!move_aside(plan, i, err))
            return false;
        if (!move(staging, NEW, HERE, change->path, err))
            return false;
    }
    return true;
}

bool checkout_write_files(const struct checkout_plan *plan, struct err *err)
{
    if (!write_new_files(plan, err)) {
        checkout_keep_files(plan);
        return false;
    }
    if (swap_files(plan, err))
        return true;
    checkout_undo_files(plan);
    return false;
}

void checkout_undo_files(const struct checkout_plan *plan)
{
    const struct staging_repo *staging = plan->staging;
    struct err ignored;
    bool is_whole = true;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        bool was_moved = is_written(plan, i) && !has_file(staging, NEW, change->path);
        if (was_moved)
            (void)move(staging, HERE, NEW, change->path, &ignored);
        if (was_moved || change->after.mode == GIT_FILEMODE_COMMIT)
            remove_empty_folders(staging, change->path);
    }
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (has_file(staging, OLD, change->path) &&
            !move(staging, OLD, HERE, change->path, &ignored))
            is_whole = false;
        OWNED_FD int submodule =
            change->before.mode == GIT_FILEMODE_COMMIT && !plan->entries[i].is_skipped
                ? dir_make_beneath(staging->tree, change->path, 0777, &ignored)
                : -1;
    }
    if (is_whole)
        checkout_keep_files(plan);
}

void checkout_keep_files(const struct checkout_plan *plan)
{
    struct err ignored; /* the next merge removes what is left */
    (void)dir_remove_tree(plan->staging->tree, CHECKOUT_FOLDER, &ignored);
}
