/* Removes what is left of a repository that was deleted inside. */
#include "mounts/internal.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOUNTED_STATE "mounted.json"

enum {
    STUB_DEPTH_MAX = 32
};

/* A mount point cannot be removed from inside, so a repository that is deleted there leaves the
 * folders on the way to its hooks. The host removes those. MOUNTED_STATE has
 * {binds: [path], repositories: {path: {hooks folder: its inode}}}. */

static json_t *inode_of(const char *path)
{
    OWNED char *inode = mount_inode_of(path);
    return json_string(inode);
}

void mount_leftovers_save(const struct layout *layout, const char *login,
                          const struct mount_plan *plan)
{
    OWNED_JSON json_t *stored = json_pack("{s:[],s:{}}", "binds", "repositories");
    json_t *repositories = json_at(stored, "repositories");
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->declared && mount->kind == MOUNT_BIND && !mount->read_only)
            json_array_append_new(json_at(stored, "binds"), json_text(mount->source));
        if (mount->copy_kind != COPY_HOOKS)
            continue;
        if (!json_object_get(repositories, mount->repository))
            json_object_set_new(repositories, mount->repository, json_object());
        json_object_set_new(json_object_get(repositories, mount->repository), mount->source,
                            inode_of(mount->source));
    }
    OWNED char *path = private_copies_folder(layout, login);
    private_copies_save_state(path, MOUNTED_STATE, stored);
}

/* By name and inode, which a rename keeps. */
static bool was_mounted_on(json_t *repositories, const char *path)
{
    OWNED_JSON json_t *inode = inode_of(path);
    const char *repository, *hooks;
    json_t *folders, *recorded;
    json_object_foreach (repositories, repository, folders)
        json_object_foreach (folders, hooks, recorded)
            if (json_equal(recorded, inode) && str_eq(path_name(hooks), path_name(path)))
                return true;
    return false;
}

/* Whether it is a hooks folder that was mounted on, or holds nothing but the way to some. */
static bool is_stub(json_t *repositories, const char *path, int depth)
{
    OWNED_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || was_mounted_on(repositories, path))
        return folder >= 0;
    if (depth == STUB_DEPTH_MAX || !dir_list(folder, &names, ERR_IGNORED))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        if (!is_stub(repositories, inner, depth + 1))
            return false;
    }
    return names.count > 0;
}

/* The sandbox can move a folder here, and must not get a hidden file deleted that way. */
static bool holds_hidden_file(const struct layout *layout, const char *path)
{
    OWNED_STRS struct strs hidden = {0};
    if (!hidden_state_load(layout, &hidden, &hidden, ERR_IGNORED))
        return true;
    for (size_t i = 0; i < hidden.count; i++)
        if (path_below(path, hidden.items[i]))
            return true;
    return false;
}

/* From the top of its bind, through no link. */
static void remove_stub(const struct layout *layout, const struct strs *binds, const char *path)
{
    OWNED char *parent = path_parent(path);
    for (size_t i = 0; i < binds->count; i++) {
        const char *below = path_below(binds->items[i], parent);
        OWNED_FD int top = below ? layout_open(layout, binds->items[i], 0, ERR_IGNORED) : -1;
        OWNED_FD int folder = top >= 0 ? dir_open_beneath(top, below, ERR_IGNORED) : -1;
        if (folder >= 0 && file_exists(folder, path_name(path)) && !holds_hidden_file(layout, path))
            (void)dir_remove_tree(folder, path_name(path), ERR_IGNORED);
    }
}

/* Removes only stubs from .sandbox-removed: anything else in it may be the user's. */
static void empty_removed(const struct layout *layout, json_t *repositories,
                          const struct strs *binds, const char *removed)
{
    OWNED_FD int folder = open(removed, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return;
    strs_remove(&names, ".gitignore");
    bool is_empty = true;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = path_join(removed, names.items[i]);
        if (is_stub(repositories, path, 0))
            remove_stub(layout, binds, path);
        is_empty = is_empty && !file_exists(folder, names.items[i]);
    }
    if (is_empty && unlinkat(folder, ".gitignore", 0) == 0)
        (void)rmdir(removed);
}

void mount_leftovers_remove(const struct layout *layout, const char *login)
{
    OWNED char *folder = private_copies_folder(layout, login);
    OWNED_JSON json_t *stored = private_copies_load_state(folder, MOUNTED_STATE);
    json_t *repositories = json_at(stored, "repositories");
    OWNED_STRS struct strs binds = {0};
    json_to_strs(json_at(stored, "binds"), &binds);
    for (size_t i = 0; i < binds.count; i++) {
        OWNED char *removed = path_join(binds.items[i], REMOVED_FOLDER_NAME);
        empty_removed(layout, repositories, &binds, removed);
    }
    const char *repository;
    json_t *hooks;
    json_object_foreach (repositories, repository, hooks) {
        OWNED char *git_folder = path_join(repository, ".git");
        OWNED char *head = path_join(git_folder, "HEAD");
        if (file_exists(AT_FDCWD, head))
            continue;
        if (is_stub(repositories, repository, 0) && !strs_has(&binds, repository))
            remove_stub(layout, &binds, repository);
        else if (is_stub(repositories, git_folder, 0))
            remove_stub(layout, &binds, git_folder);
    }
}
