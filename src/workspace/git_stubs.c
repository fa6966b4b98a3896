#include "workspace/git_stubs.h"

#include "base/fs.h"
#include "base/path.h"
#include "wire/places.h"
#include "workspace/hidden.h"
#include "workspace/private_copy.h"

#include <fcntl.h>
#include <unistd.h>

#define RECORD "mounted.json" /* {binds: [path], repositories: {path: [hooks folder]}} */

enum {
    RECORD_MAX = 8 << 20
};

void git_stubs_remember(const struct layout *layout, const char *login,
                        const struct mount_plan *plan)
{
    struct err ignored;
    OWNED_JSON json_t *record = json_pack("{s:[],s:{}}", "binds", "repositories");
    json_t *repositories = json_at(record, "repositories");
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->declared && mount->kind == MOUNT_BIND && !mount->read_only)
            json_array_append_new(json_at(record, "binds"), json_text(mount->source));
        if (mount->copy_kind != COPY_HOOKS)
            continue;
        if (!json_object_get(repositories, mount->repository))
            json_object_set_new(repositories, mount->repository, json_array());
        json_array_append_new(json_object_get(repositories, mount->repository),
                              json_text(mount->source));
    }
    OWNED char *path = private_copies_folder(layout, login);
    OWNED_FD int folder = dir_open(path, &ignored); /* there is none until something is copied */
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    buf_add_json(&text, record, JSON_COMPACT);
    if (folder >= 0)
        (void)file_publish(folder, RECORD, &text, 0600, &ignored);
}

/* Whether it is one of the hooks folders, or a folder that holds nothing but the way to some. */
static bool is_stub(const char *path, const struct strs *hooks)
{
    struct err ignored;
    bool leads_to_hooks = false;
    for (size_t i = 0; i < hooks->count; i++)
        leads_to_hooks = leads_to_hooks || path_below(path, hooks->items[i]);
    OWNED_FD int folder =
        leads_to_hooks ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || strs_has(hooks, path))
        return folder >= 0;
    if (!dir_list(folder, &names, &ignored))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        if (!is_stub(inner, hooks))
            return false;
    }
    return names.count > 0;
}

/* The sandbox can move a folder here, and must not get a hidden file deleted that way. */
static bool holds_hidden_file(const struct layout *layout, const char *path)
{
    struct err ignored;
    OWNED_STRS struct strs hidden = {0};
    if (!hidden_recall(layout, &hidden, &hidden, &ignored))
        return true;
    for (size_t i = 0; i < hidden.count; i++)
        if (path_below(path, hidden.items[i]))
            return true;
    return false;
}

/* From the top of its bind, through no link. */
static void remove_stub(const struct layout *layout, const struct strs *binds, const char *path)
{
    struct err ignored;
    OWNED char *parent = path_parent(path);
    for (size_t i = 0; i < binds->count; i++) {
        const char *below = path_below(binds->items[i], parent);
        OWNED_FD int top = below ? layout_open(layout, binds->items[i], 0, &ignored) : -1;
        OWNED_FD int folder = top >= 0 ? dir_open_beneath(top, below, &ignored) : -1;
        if (folder >= 0 && file_exists(folder, path_name(path)) && !holds_hidden_file(layout, path))
            (void)tree_remove(folder, path_name(path), &ignored);
    }
}

void git_stubs_remove(const struct layout *layout, const char *login)
{
    struct err ignored;
    OWNED char *folder = private_copies_folder(layout, login);
    OWNED char *path = path_join(folder, RECORD);
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    OWNED_JSON json_t *record = file_read(path, &text, &ignored) ? json_from_buf(&text) : NULL;
    OWNED_STRS struct strs binds = {0};
    json_to_strs(json_at(record, "binds"), &binds);
    for (size_t i = 0; i < binds.count; i++) {
        OWNED char *removed = path_join(binds.items[i], PLACE_REMOVED_NAME);
        if (file_exists(AT_FDCWD, removed))
            remove_stub(layout, &binds, removed);
    }
    const char *repository;
    json_t *listed;
    json_object_foreach (json_at(record, "repositories"), repository, listed) {
        OWNED_STRS struct strs hooks = {0};
        OWNED char *git_folder = path_join(repository, ".git");
        OWNED char *head = path_join(git_folder, "HEAD");
        if (file_exists(AT_FDCWD, head))
            continue;
        json_to_strs(listed, &hooks);
        if (is_stub(repository, &hooks) && !strs_has(&binds, repository))
            remove_stub(layout, &binds, repository);
        else if (is_stub(git_folder, &hooks))
            remove_stub(layout, &binds, git_folder);
    }
}
