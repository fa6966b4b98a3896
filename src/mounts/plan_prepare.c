#include "mounts/plan.h"

#include "base/fs.h"
#include "base/path.h"
#include "mounts/entry_binds.h"
#include "mounts/hidden_state.h"
#include "mounts/private_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool make_empty_file(struct err *err)
{
    OWNED char *path = mount_plan_empty_file();
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    struct stat info;
    if (folder < 0)
        return false;
    /* Kept if it can be: running sandboxes are checked against its inode. */
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size == 0)
        return true;
    return file_publish(folder, path_name(path), &(struct buf){0}, 0444, err);
}

/* Following no link, since the bind's content is the container's. */
static bool make_mount_point(const struct layout *layout, const struct mount *outer,
                             const struct mount *mount, struct err *err)
{
    const char *below = path_below(outer->target, mount->target);
    OWNED_FD int top = layout_open(layout, mount_engine_source(outer), 0, err);
    if (top < 0)
        return false;
    const char *name = path_name(below);
    OWNED char *parent = str_ndup(below, (size_t)(name - below));
    OWNED_FD int folder = dir_make_beneath(top, parent, 0755, err);
    if (folder < 0)
        return false;
    struct stat info;
    bool is_file = mount->kind == MOUNT_BIND && stat(mount_engine_source(mount), &info) == 0 &&
                   !S_ISDIR(info.st_mode);
    bool exists = fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && (is_file ? S_ISREG(info.st_mode) : S_ISDIR(info.st_mode)))
        return true;
    if (is_file)
        return exists ? err_refuse(err, "to mount a file over %s, which is none", name)
                      : file_write_new(folder, name, &(struct buf){0}, 0644, err);
    OWNED_FD int made = dir_make_beneath(folder, name, 0755, err);
    return made >= 0;
}

bool mount_plan_refresh(const struct layout *layout, const struct mount_plan *plan, struct err *err)
{
    return hidden_state_save(layout, &plan->scan, err) && private_copies_update(plan, err) &&
           entry_binds_refresh(plan, err);
}

bool mount_plan_prepare(const struct layout *layout, const struct mount_plan *plan, struct err *err)
{
    OWNED_FD int home = make_empty_file(err) ? layout_open_ignored(layout, layout->home, err) : -1;
    if (home < 0 || !entry_binds_prepare(plan, err) || !mount_plan_refresh(layout, plan, err))
        return false;
    private_copies_prune(layout, plan);
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        OWNED char *parent = path_parent(mount->target);
        const struct mount *outer = mounts_covering(&plan->mounts, parent);
        if (outer && outer->kind == MOUNT_BIND && !make_mount_point(layout, outer, mount, err))
            return err_context(err, "preparing %s in %s", mount->target, outer->source);
    }
    return true;
}
