/* Brings hooks that git tracks from the private copy to the working tree. */
#include "mounts/internal.h"

#include "git/git.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOOKS_STATE "in-tree.json"

/* A hook that is written inside goes to the private copy. Once git tracks it, it is source code,
 * and the host's working tree needs it too. HOOKS_STATE has
 * {copy: {repository, folder: its path in there, written: {file: its ctime}}}. */

void mount_hooks_save(const struct mount_plan *plan)
{
    OWNED_JSON json_t *stored = private_copies_load_state(plan->copies, HOOKS_STATE);
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        const char *below =
            mount->copy_kind == COPY_HOOKS ? path_below(mount->repository, mount->source) : NULL;
        /* husky's own folder ignores itself. */
        if (!below || str_starts(below, ".git/") || str_eq(path_name(below), "_") ||
            str_eq(json_text_at(json_object_get(stored, mount->copy), "repository"),
                   mount->repository))
            continue;
        json_object_set_new(stored, mount->copy,
                            json_pack("{s:o,s:o,s:{}}", "repository", json_text(mount->repository),
                                      "folder", json_text(below), "written"));
    }
    private_copies_save_state(plan->copies, HOOKS_STATE, stored);
}

/* path is from the top of the repository, and name from the top of the copy. */
static bool write_back(int repository, const char *path, int copy, const char *name,
                       json_t *written, struct err *err)
{
    struct stat inside, on_host;
    OWNED_FD int file = file_open_beneath(copy, name, err);
    if (file < 0 || fstat(file, &inside) < 0)
        return true;
    struct timespec changed = PLATFORM_CHANGED(&inside);
    OWNED char *version = str_fmt("%lld.%ld", (long long)changed.tv_sec, changed.tv_nsec);
    if (str_eq(json_string_value(json_object_get(written, name)), version))
        return true;
    json_object_set_new(written, name, json_string(version));
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_make_beneath(repository, parent, 0755, err);
    if (folder < 0)
        return false;
    if (fstatat(folder, path_name(path), &on_host, AT_SYMLINK_NOFOLLOW) == 0 &&
        PLATFORM_CHANGED(&on_host).tv_sec > changed.tv_sec)
        return true;
    OWNED_BUF struct buf content = BUF_CAPPED(HOOK_MAX);
    return file_read_beneath(copy, name, &content, err) &&
           file_publish(folder, path_name(path), &content, inside.st_mode & 0755, err);
}

static void write_back_folder(const struct layout *layout, int copy, json_t *entry)
{
    struct err err;
    const char *top = json_text_at(entry, "repository");
    OWNED_REPO_INDEX struct repo_index tracked = {0};
    OWNED_FD int repository = layout_open(layout, top, 0, &err);
    if (repository < 0 || !repo_index_read(top, &tracked))
        return;
    for (size_t i = 0; i < tracked.count; i++) {
        const char *path = tracked.items[i].path;
        const char *name = path_below(json_text_at(entry, "folder"), path);
        if (name && !write_back(repository, path, copy, name, json_at(entry, "written"), &err))
            log_warning("%s/%s is committed, and missing on the host: %s", top, path, err.text);
    }
}

void mount_hooks_write_back(const struct layout *layout, const char *login)
{
    OWNED char *copies = private_copies_folder(layout, login);
    OWNED_JSON json_t *stored = private_copies_load_state(copies, HOOKS_STATE);
    const char *path;
    json_t *entry;
    void *next;
    json_object_foreach_safe(stored, next, path, entry)
    {
        OWNED_FD int copy = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (copy < 0)
            json_object_del(stored, path);
        else
            write_back_folder(layout, copy, entry);
    }
    private_copies_save_state(copies, HOOKS_STATE, stored);
}
