#include "audit/scan.h"

#include "base/platform.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

const char *roots_find(const struct strs *roots, const char *path)
{
    for (size_t i = 0; i < roots->count; i++)
        if (path_below(roots->items[i], path))
            return roots->items[i];
    return NULL;
}

static void add_root(struct strs *roots, const char *root)
{
    if (!root || roots_find(roots, root))
        return;
    for (size_t i = roots->count; i-- > 0;)
        if (path_below(root, roots->items[i]))
            strs_remove(roots, roots->items[i]);
    strs_add(roots, root);
}

void roots_add(struct strs *roots, const struct layout *layout, const struct mounts *mounts)
{
    add_root(roots, layout->workspace);
    add_root(roots, layout->projects);
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->declared && mount->kind == MOUNT_BIND && !mount->read_only &&
            path_is_dir(mount->source))
            add_root(roots, mount->source);
    }
}

int roots_open(const struct strs *roots, const char *folder, struct err *err)
{
    const char *root = roots_find(roots, folder);
    if (!root) {
        err_refuse(err, "to open %s: it is outside the workspace", folder);
        return -1;
    }
    OWNED_FD int top = dir_open(root, err);
    return top < 0 ? -1 : dir_open_beneath(top, path_below(root, folder), err);
}

int roots_open_parent(const struct strs *roots, const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    return roots_open(roots, parent, err);
}

bool roots_stat(const struct strs *roots, const char *path, struct stat *info)
{
    OWNED_FD int folder = roots_open_parent(roots, path, ERR_IGNORED);
    return folder >= 0 && fstatat(folder, path_name(path), info, AT_SYMLINK_NOFOLLOW) == 0;
}

bool roots_read(const struct strs *roots, const char *path, struct buf *out, struct err *err)
{
    OWNED_FD int folder = roots_open_parent(roots, path, err);
    return folder >= 0 && file_read_beneath(folder, path_name(path), out, err);
}

char *roots_pointer(const struct strs *roots, const struct layout *layout, const char *file,
                    const char *prefix, struct strs *links)
{
    OWNED_BUF struct buf text = BUF_CAPPED(PATH_MAX);
    if (!roots_read(roots, file, &text, ERR_IGNORED) || !str_starts(buf_str(&text), prefix))
        return NULL;
    while (text.len && (text.data[text.len - 1] == '\n' || text.data[text.len - 1] == '\r'))
        buf_truncate(&text, text.len - 1);
    const char *named = buf_str(&text) + strlen(prefix);
    const char *in_workspace = path_below(PATH_WORKSPACE, named);
    const char *in_projects = layout->projects ? path_below(PATH_PROJECTS, named) : NULL;
    OWNED char *folder = path_parent(file);
    OWNED char *path = roots_find(roots, named) ? str_dup(named)
                       : in_workspace           ? path_join(layout->workspace, in_workspace)
                       : in_projects            ? path_join(layout->projects, in_projects)
                                                : path_join(folder, named);
    return path_resolve(path, links, ERR_IGNORED);
}

bool roots_is_other_case(const char *path, const char *other)
{
    struct stat one, two;
    if (strcasecmp(path, other) != 0 || lstat(path, &one) < 0 || lstat(other, &two) < 0)
        return false;
    return one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}

int64_t roots_ctime_us(const struct stat *info)
{
    struct timespec changed = PLATFORM_CHANGED(info);
    /* A file system that keeps only seconds rounds down. */
    return (int64_t)changed.tv_sec * 1000000 + (changed.tv_nsec ? changed.tv_nsec / 1000 : 999999);
}
