#include "entrypoint/mounts/shim_info.h"

#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/mounts/mounts.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Worktrees and virtual environments hold absolute host paths; a link makes those work inside.
 * Where the image has something at that path, nothing is done. */
static bool link_host_path(const char *host_path, const char *place)
{
    if (host_path[0] != '/' || path_below("/workspace", host_path) || !path_is_dir(place) ||
        !mounts_is_mount_point(place))
        return false;
    struct err ignored;
    OWNED char *parent = path_parent(host_path);
    OWNED_FD int folder = dir_make(parent, 0755, &ignored);
    if (folder >= 0 && symlinkat(place, folder, path_name(host_path)) == 0)
        return true;
    OWNED char *real = realpath(host_path, NULL);
    return str_eq(real, place);
}

static bool link_host_paths(const struct frame *setup, int notes, struct err *err)
{
    OWNED_STRS struct strs sources = {0};
    OWNED_STRS struct strs targets = {0};
    OWNED_BUF struct buf linked = {0};
    field_all(setup, "bind_source", &sources);
    field_all(setup, "bind_target", &targets);
    (void)link_host_path(field_text(setup, "workspace"), PATH_WORKSPACE);
    (void)link_host_path(field_text(setup, "projects"), PATH_PROJECTS);
    for (size_t i = 0; i < sources.count && i < targets.count; i++) {
        if (!link_host_path(sources.items[i], targets.items[i]))
            continue;
        field_add(&linked, "source", sources.items[i]);
        field_add(&linked, "target", targets.items[i]);
    }
    return file_publish(notes, path_name(PATH_HOST_PATHS), &linked, 0644, err);
}

/* `git worktree prune` drops the record of a worktree whose .git it cannot see, so each of the
 * host's that is not mounted gets an empty one. A read-only record would make `git gc` fail. */
static void stand_in_for_worktrees(const struct frame *setup)
{
    struct err ignored;
    OWNED_STRS struct strs worktrees = {0};
    OWNED_FD int root = dir_open("/", &ignored);
    field_all(setup, "worktree", &worktrees);
    for (size_t i = 0; root >= 0 && i < worktrees.count; i++) {
        const char *path = worktrees.items[i];
        OWNED_FD int folder =
            path_below("/workspace", path) ? -1 : dir_make_beneath(root, path, 0755, &ignored);
        if (folder >= 0)
            (void)file_write_new(folder, ".git", &(struct buf){0}, 0444, &ignored);
    }
}

/* A link named for the folder's device and inode, to the top of the bind that it is in. */
static bool note_folder(int notes, const char *kind, const char *path, const char *bind)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return false;
    OWNED char *name = str_fmt("%s%llu:%llu", kind, (unsigned long long)info.st_dev,
                               (unsigned long long)info.st_ino);
    return symlinkat(bind, notes, name) == 0;
}

static bool note_hooks(const struct frame *setup, int notes, struct err *err)
{
    OWNED_STRS struct strs hooks = {0};
    OWNED_STRS struct strs binds = {0};
    OWNED_STRS struct strs repositories = {0};
    field_all(setup, "hooks", &hooks);
    field_all(setup, "hooks_bind", &binds);
    field_all(setup, "hooks_repository", &repositories);
    if (!hooks.count)
        return true;
    OWNED_FD int folder = dir_make_beneath(notes, path_name(PATH_HOOKS_MOUNTS), 0755, err);
    if (folder < 0)
        return false;
    for (size_t i = 0; i < hooks.count && i < binds.count && i < repositories.count; i++) {
        if (!note_folder(folder, "", hooks.items[i], binds.items[i]))
            continue;
        mounts_watch_repository(repositories.items[i]);
        (void)note_folder(folder, PATH_REPOSITORY_NOTE, repositories.items[i], binds.items[i]);
        OWNED char *parent = path_parent(hooks.items[i]);
        if (strstr(hooks.items[i], ".git/"))
            (void)note_folder(folder, PATH_REPOSITORY_NOTE, parent, binds.items[i]);
    }
    return true;
}

bool shim_info_write(const struct frame *setup, struct err *err)
{
    OWNED_FD int notes = dir_make(PATH_MOUNTS, 0755, err);
    if (notes < 0 || !link_host_paths(setup, notes, err) || !note_hooks(setup, notes, err))
        return false;
    stand_in_for_worktrees(setup);
    return !field_count(setup, "hides_files") ||
           file_publish(notes, path_name(PATH_HIDES_FILES), &(struct buf){0}, 0644, err);
}
