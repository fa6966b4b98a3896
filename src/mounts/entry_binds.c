#include "mounts/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file beside each folder, with the names of the links and mount points that we put in it. */
#define OURS ".ours"

enum {
    MOUNTS_MAX = 5000,
    GIT_FILE_MAX = 512 << 20,
    OURS_MAX = 8 << 20
};

static bool has_other_case(const char *path)
{
    OWNED char *other = path_other_case(path);
    return other != NULL;
}

/* Replaces the folders from the one that holds the mount up to the projects folder, or the bind. */
static void replace_parents(const struct layout *layout, struct mount_plan *plan,
                            struct mount inner)
{
    struct mounts *mounts = &plan->mounts;
    OWNED char *source = path_parent(inner.source);
    OWNED char *target = path_parent(inner.target);
    if (inner.declared || !mount_scan_is_work(layout, source))
        return;
    const struct mount *outer = mounts_covering(mounts, target);
    struct mount folder = {.source = source, .target = target, .read_only = outer->read_only};
    if (str_eq(outer->target, target))
        folder = *outer;
    if (folder.copy)
        return;
    OWNED char *copy = str_fmt("%s/folders/%s", plan->copies, state_key(source).text);
    folder.copy_kind = COPY_ENTRIES;
    folder.copy = copy;
    mounts_put(mounts, folder);
    replace_parents(layout, plan, folder);
}

/* git replaces its files with each command on the host, which a bind would not follow. */
static bool copies_files(const struct mount *folder)
{
    return folder->read_only &&
           (str_ends(folder->source, "/.git") || strstr(folder->source, "/.git/"));
}

static bool bind_entries(struct mount_plan *plan, struct mount folder, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    mount_scan_watch(&plan->scan, folder.source);
    OWNED_FD int real = dir_open(folder.source, err);
    OWNED_STRS struct strs names = {0};
    if (real < 0 || !dir_list(real, &names, err))
        return false;
    for (size_t i = 0; i < names.count && mounts->count <= MOUNTS_MAX; i++) {
        struct stat info;
        OWNED char *source = path_join(folder.source, names.items[i]);
        OWNED char *target = path_join(folder.target, names.items[i]);
        if (!mounts_at(mounts, target) && lstat(source, &info) == 0 &&
            ((S_ISREG(info.st_mode) && !copies_files(&folder)) || S_ISDIR(info.st_mode)))
            mounts_put(mounts, (struct mount){.source = source,
                                              .target = target,
                                              .read_only = folder.read_only,
                                              .is_entry = true});
    }
    if (mounts->count <= MOUNTS_MAX)
        return true;
    err_refuse(err,
               "to start: hiding the credentials in %s, on a disk that ignores case, takes more "
               "than the limit of %d mounts",
               folder.source, MOUNTS_MAX);
    return err_hint(
        err, "Run `sandbox config set SANDBOX_PROJECTS_DIR FOLDER`, with a smaller one or ''.");
}

bool entry_binds_add(const struct layout *layout, struct mount_plan *plan, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount mount = mounts->items[i];
        if (wall_of(&mount) == &walls[WALL_HIDDEN] && has_other_case(mount.source))
            replace_parents(layout, plan, mount);
    }
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].copy_kind == COPY_ENTRIES &&
            !bind_entries(plan, mounts->items[i], err))
            return false;
    return true;
}

static void remove_ours(int all, int copy, const char *list)
{
    OWNED_BUF struct buf text = BUF_CAPPED(OURS_MAX);
    OWNED_JSON json_t *stored =
        file_read_beneath(all, list, &text, ERR_IGNORED) ? json_from_buf(&text) : NULL;
    OWNED_STRS struct strs names = {0};
    json_to_strs(stored, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        if (fstatat(copy, names.items[i], &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            (!S_ISREG(info.st_mode) || !info.st_size))
            (void)unlinkat(copy, names.items[i], S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0);
    }
}

/* Renames a file that was made inside, under a name that the host has since used too. */
static bool move_aside(const struct mount *mount, int copy, const char *name, struct err *err)
{
    OWNED char *aside = str_fmt("%s.sandbox-%lld", name, (long long)clock_wall_s());
    if (renameat(copy, name, copy, aside) < 0)
        return err_sys(err, "cannot rename %s", name);
    log_note("the host now has %s/%s too, so the sandbox's own is kept as %s", mount->target, name,
             aside);
    return true;
}

static bool make_folder(const struct mounts *mounts, const struct mount *mount, struct err *err)
{
    OWNED char *parent = path_parent(mount->copy);
    OWNED char *list = str_fmt("%s" OURS, path_name(mount->copy));
    OWNED_FD int all = dir_make(parent, 0700, err);
    if (all < 0 || (copies_files(mount) && !dir_remove_tree(all, path_name(mount->copy), err)))
        return false;
    OWNED_FD int copy = dir_make_beneath(all, path_name(mount->copy), 0755, err);
    OWNED_FD int real = copy < 0 ? -1 : dir_open(mount->source, err);
    OWNED_STRS struct strs names = {0};
    if (real < 0 || !dir_list(real, &names, err))
        return false;
    remove_ours(all, copy, list);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char link[PATH_MAX] = "";
        OWNED char *target = path_join(mount->target, name);
        if (file_exists(copy, name) && !move_aside(mount, copy, name, err))
            return false;
        if (!mounts_at(mounts, target) && readlinkat(real, name, link, sizeof link - 1) > 0 &&
            symlinkat(link, copy, name) < 0)
            return err_sys(err, "cannot copy the link %s", name);
    }
    OWNED_JSON json_t *stored = json_from_strs(&names);
    OWNED_BUF struct buf text = BUF_CAPPED(OURS_MAX);
    buf_add_json(&text, stored, JSON_COMPACT);
    return file_publish(all, list, &text, 0600, err);
}

bool entry_binds_prepare(const struct mount_plan *plan, struct err *err)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->copy_kind == COPY_ENTRIES && !make_folder(&plan->mounts, mount, err))
            return err_context(err, "preparing %s", mount->target);
    }
    return true;
}

/* The copy's mtime is set to the original's ctime, and compared with it next time. */
static bool copy_if_changed(int real, int copy, const char *name, struct err *err)
{
    struct stat info, copied;
    if (fstatat(real, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode) ||
        str_ends(name, ".lock"))
        return true;
    const struct timespec times[] = {PLATFORM_CHANGED(&info), PLATFORM_CHANGED(&info)};
    if (fstatat(copy, name, &copied, AT_SYMLINK_NOFOLLOW) == 0 &&
        memcmp(&PLATFORM_MODIFIED(&copied), times, sizeof *times) == 0)
        return true;
    OWNED_BUF struct buf content = BUF_CAPPED(GIT_FILE_MAX);
    if (!file_read_beneath(real, name, &content, err))
        return err->cause == ENOENT;
    return file_publish(copy, name, &content, 0644, err) &&
           (utimensat(copy, name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
            err_sys(err, "cannot set the time of %s", name));
}

static bool copy_files(const struct mounts *mounts, const struct mount *mount, struct err *err)
{
    OWNED_FD int copy = dir_open(mount->copy, err);
    if (copy < 0) /* the sandbox started before this folder needed a copy */
        return err->cause == ENOENT;
    OWNED_FD int real = dir_open(mount->source, err);
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs copied = {0};
    if (real < 0 || !dir_list(real, &names, err) || !dir_list(copy, &copied, err))
        return false;
    for (size_t i = 0; i < copied.count; i++)
        if (!strs_has(&names, copied.items[i]))
            (void)unlinkat(copy, copied.items[i], 0);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *target = path_join(mount->target, names.items[i]);
        if (!mounts_at(mounts, target) && !copy_if_changed(real, copy, names.items[i], err))
            return false;
    }
    return true;
}

bool entry_binds_refresh(const struct mount_plan *plan, struct err *err)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->copy_kind == COPY_ENTRIES && copies_files(mount) &&
            !copy_files(&plan->mounts, mount, err))
            return err_context(err, "copying the files of %s", mount->source);
    }
    return true;
}
