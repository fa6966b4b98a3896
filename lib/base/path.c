#include "base/base.h"

#include "base/platform.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINKS_MAX = 40
};

char *path_join(const char *folder, const char *rest)
{
    if (rest[0] == '/')
        return str_dup(rest);
    return str_fmt("%s%s%s", folder, !*rest || str_ends(folder, "/") ? "" : "/", rest);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash != path ? str_ndup(path, (size_t)(slash - path)) : str_dup("/");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *folder, const char *path)
{
    size_t length = str_eq(folder, "/") ? 0 : strlen(folder);
    if (!*folder || strncmp(folder, path, length) != 0)
        return NULL;
    if (path[length] == '/')
        return path + length + 1;
    return path[length] ? NULL : path + length;
}

static void drop_last_name(struct buf *path)
{
    buf_truncate(path, path->len ? (size_t)(strrchr(path->data, '/') - path->data) : 0);
}

/* Moves one name from the front of rest to the end of real. True if real is then a new place. */
static bool advance(struct buf *real, struct buf *rest)
{
    size_t length = strcspn(rest->data, "/");
    OWNED char *name = str_ndup(rest->data, length);
    buf_drop(rest, length + 1);
    if (str_eq(name, ".."))
        drop_last_name(real);
    if (!*name || str_eq(name, ".") || str_eq(name, ".."))
        return false;
    buf_add_char(real, '/');
    buf_add(real, name);
    return true;
}

/* On a disk that ignores case, paths compare as text only when they are spelled as it has them. */
static char *change_case(const char *path)
{
    char *found = realpath(path, NULL);
    if (found || str_eq(path, "/"))
        return found ? found : str_dup(path);
    OWNED char *parent = path_parent(path);
    OWNED char *above = change_case(parent);
    return path_join(above, path_name(path));
}

char *path_resolve(const char *path, struct strs *links, struct err *err)
{
    OWNED_BUF struct buf real = {0};
    OWNED_BUF struct buf rest = {0};
    buf_add(&rest, path);
    for (int followed = 0; rest.len;) {
        if (!advance(&real, &rest))
            continue;
        char target[PATH_MAX];
        ssize_t length = readlink(real.data, target, sizeof target - 1);
        if (length < 0 && errno != ENAMETOOLONG)
            continue;
        if (length < 0 || ++followed > LINKS_MAX) {
            errno = length < 0 ? ENAMETOOLONG : ELOOP;
            err_sys(err, "cannot follow %.200s", path);
            return NULL;
        }
        if (links)
            strs_add(links, real.data);
        OWNED char *onward = str_fmt("%.*s/%s", (int)length, target, rest.data);
        buf_truncate(&rest, 0);
        buf_add(&rest, onward);
        drop_last_name(&real);
        if (onward[0] == '/')
            buf_truncate(&real, 0);
    }
    if (!real.len)
        return str_dup("/");
    return PLATFORM_IS_PORTABLE ? change_case(real.data) : buf_take(&real);
}

bool path_is_dir(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_is_listed(const char *path)
{
    OWNED char *parent = path_parent(path);
    OWNED char *followed = path_join(parent, "."); /* the parent may be a link */
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (!dir_iter_open(&iter, AT_FDCWD, followed))
        return false;
    for (const struct dirent *entry; (entry = dir_iter_next(&iter));)
        if (str_eq(entry->d_name, path_name(path)))
            return true;
    return false;
}

char *path_other_case(const char *path)
{
    struct stat info;
    OWNED char *other = str_dup(path);
    for (char *c = other + (path_name(path) - path); *c; c++)
        *c = (char)(islower((unsigned char)*c) ? toupper((unsigned char)*c)
                                               : tolower((unsigned char)*c));
    /* A disk that minds case may have two files of these names. */
    if (str_eq(other, path) || lstat(other, &info) < 0 ||
        (path_is_listed(other) && path_is_listed(path)))
        return NULL;
    return str_dup(other);
}
