#include "workspace/entry_binds.h"

#include "base/fs.h"
#include "base/path.h"
#include "workspace/walls.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOUNTS_MAX = 5000
};

static bool has_other_spelling(const char *path)
{
    OWNED char *other = path_other_spelling(path);
    return other != NULL;
}

/* Replaces the folders from the one that holds the mount up to the projects folder, or the bind. */
static void replace_parents(const struct layout *layout, struct mount_plan *plan,
                            struct mount inner)
{
    struct mounts *mounts = &plan->mounts;
    OWNED char *source = path_parent(inner.source);
    OWNED char *target = path_parent(inner.target);
    if (inner.declared || !survey_is_work(layout, source))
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

static bool bind_entries(struct mounts *mounts, struct mount folder, struct err *err)
{
    OWNED_FD int real = dir_open(folder.source, err);
    OWNED_STRS struct strs names = {0};
    if (real < 0 || !dir_list(real, &names, err))
        return false;
    for (size_t i = 0; i < names.count && mounts->count <= MOUNTS_MAX; i++) {
        struct stat info;
        OWNED char *source = path_join(folder.source, names.items[i]);
        OWNED char *target = path_join(folder.target, names.items[i]);
        if (!mounts_at(mounts, target) && lstat(source, &info) == 0 &&
            (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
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
    return err_cure(err, "Name a smaller SANDBOX_PROJECTS_DIR, or set it to nothing.");
}

bool entry_binds_add(const struct layout *layout, struct mount_plan *plan, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount mount = mounts->items[i];
        if (wall_of(&mount) == &walls[WALL_HIDDEN] && has_other_spelling(mount.source))
            replace_parents(layout, plan, mount);
    }
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].copy_kind == COPY_ENTRIES &&
            !bind_entries(mounts, mounts->items[i], err))
            return false;
    return true;
}

/* Links, and the empty files and folders that were mounted on. */
static bool clear_folder(int folder, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (!dir_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        if (fstatat(folder, names.items[i], &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            (!S_ISREG(info.st_mode) || !info.st_size))
            (void)unlinkat(folder, names.items[i], S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0);
    }
    return true;
}

static bool make_folder(const struct mounts *mounts, const struct mount *mount, struct err *err)
{
    OWNED char *parent = path_parent(mount->copy);
    OWNED_FD int all = dir_make(parent, 0700, err);
    OWNED_FD int copy = all < 0 ? -1 : dir_make_beneath(all, path_name(mount->copy), 0755, err);
    OWNED_FD int real = copy < 0 ? -1 : dir_open(mount->source, err);
    OWNED_STRS struct strs names = {0};
    if (real < 0 || !clear_folder(copy, err) || !dir_list(real, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        char link[PATH_MAX] = "";
        OWNED char *target = path_join(mount->target, names.items[i]);
        if (!mounts_at(mounts, target) &&
            readlinkat(real, names.items[i], link, sizeof link - 1) > 0 &&
            !file_exists(copy, names.items[i]) && symlinkat(link, copy, names.items[i]) < 0)
            return err_sys(err, "cannot copy the link %s", names.items[i]);
    }
    return true;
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
