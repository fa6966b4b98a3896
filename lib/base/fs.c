#include "base/base.h"

#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define FILE_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

enum {
    TREE_DEPTH_MAX = 200,
    CREATE_ATTEMPTS = 10
};

static int open_failure(int dir, const char *name, struct err *err)
{
    int cause = errno;
    struct stat info;
    if (cause != ENOENT && fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(info.st_mode)) {
        err_refuse(err, "to follow the link %s", name);
        err_hint(err, "Look at where it points, then remove it.");
    } else {
        errno = cause;
        err_sys(err, "cannot open %s", name);
    }
    return -1;
}

/* Opens one component. A non-zero mode creates it if it is missing. */
static int step(int dir, const char *name, int flags, mode_t mode, struct err *err)
{
    if (flags & O_NOFOLLOW && str_eq(name, "..")) {
        err_refuse(err, "a path that climbs with \"..\"");
        return -1;
    }
    int next = openat(dir, name, flags);
    if (next < 0 && errno == ENOENT && mode) {
        if (mkdirat(dir, name, mode) < 0 && errno != EEXIST) {
            err_sys(err, "cannot create %s", name);
            return -1;
        }
        next = openat(dir, name, flags);
    }
    return next >= 0 ? next : open_failure(dir, name, err);
}

static int walk_beneath(int dir, const char *path, mode_t mode, struct err *err)
{
    OWNED char *copy = str_dup(path);
    OWNED_FD int here = -1;
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        int next = step(here >= 0 ? here : dir, name, DIR_FLAGS | O_NOFOLLOW, mode, err);
        if (next < 0)
            return -1;
        fd_close(&here);
        here = next;
    }
    return here >= 0 ? fd_move(&here) : step(dir, ".", DIR_FLAGS, 0, err);
}

int dir_open(const char *path, struct err *err)
{
    int dir = open(path, DIR_FLAGS);
    if (dir < 0)
        err_sys(err, "cannot open %s", path);
    return dir;
}

int dir_make(const char *path, mode_t mode, struct err *err)
{
    int dir = open(path, DIR_FLAGS);
    if (dir >= 0)
        return dir;
    /* A failure on the way shows again, with its cause, at the last component. */
    OWNED char *copy = str_dup(path);
    for (char *slash = strchr(copy, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(copy, mode);
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST) {
        err_sys(err, "cannot create %s", path);
        return -1;
    }
    return dir_open(path, err);
}

int dir_open_beneath(int dir, const char *path, struct err *err)
{
    return walk_beneath(dir, path, 0, err);
}

int dir_make_beneath(int dir, const char *path, mode_t mode, struct err *err)
{
    return walk_beneath(dir, path, mode, err);
}

int file_open_beneath(int dir, const char *path, struct err *err)
{
    const char *slash = strrchr(path, '/');
    OWNED_FD int parent = -1;
    if (slash) {
        OWNED char *folder = str_ndup(path, (size_t)(slash - path));
        dir = parent = dir_open_beneath(dir, folder, err);
        if (parent < 0)
            return -1;
    }
    OWNED_FD int file = step(dir, slash ? slash + 1 : path, FILE_FLAGS | O_NOFOLLOW, 0, err);
    struct stat info;
    if (file >= 0 && (fstat(file, &info) < 0 || !S_ISREG(info.st_mode))) {
        err_set(err, "%s is not a regular file", path);
        return -1;
    }
    return fd_move(&file);
}

static bool read_named(int file, const char *name, struct buf *out, struct err *err)
{
    if (fd_read_all(file, out))
        return true;
    if (out->overflowed)
        return err_set(err, "%s is larger than the limit of %zu bytes", name, out->cap);
    return err_sys(err, "cannot read %s", name);
}

bool file_read(const char *path, struct buf *out, struct err *err)
{
    /* Opened without blocking so that a FIFO with no writer cannot hang us. */
    OWNED_FD int file = open(path, FILE_FLAGS);
    if (file < 0 || fcntl(file, F_SETFL, 0) < 0)
        return err_sys(err, "cannot open %s", path);
    return read_named(file, path, out, err);
}

bool file_read_beneath(int dir, const char *path, struct buf *out, struct err *err)
{
    OWNED_FD int file = file_open_beneath(dir, path, err);
    return file >= 0 && read_named(file, path, out, err);
}

int file_open_or_create(int dir, const char *name, int flags, mode_t mode)
{
    for (int attempt = 1;; attempt++) {
        int file = openat(dir, name, flags | O_CREAT | O_CLOEXEC, mode);
        if (file >= 0 || errno != ENOENT || attempt == CREATE_ATTEMPTS)
            return file;
    }
}

int file_create(int dir, const char *name, mode_t mode, struct err *err)
{
    int file = file_open_or_create(dir, name, O_RDWR | O_EXCL | O_NOFOLLOW, mode);
    if (file < 0)
        err_sys(err, "cannot create %s", name);
    return file;
}

bool file_write_new(int dir, const char *name, const struct buf *content, mode_t mode,
                    struct err *err)
{
    if (content->overflowed)
        return err_set(err, "%s would pass the limit of %zu bytes", name, content->cap);
    OWNED_FD int file = file_create(dir, name, mode, err);
    if (file < 0)
        return false;
    if (fd_write_all(file, content->data, content->len))
        return true;
    err_sys(err, "cannot write %s", name);
    unlinkat(dir, name, 0);
    return false;
}

/* Some file systems cannot sync a folder, and say EINVAL. */
bool file_sync(int fd, const char *what, struct err *err)
{
    return platform_sync(fd) || errno == EINVAL || err_sys(err, "cannot sync %s", what);
}

static bool publish(int dir, const char *name, const struct buf *content, mode_t mode, bool syncs,
                    struct err *err)
{
    OWNED char *draft = str_fmt(".%s.%ld.%lld", name, (long)getpid(), (long long)clock_wall_us());
    if (!file_write_new(dir, draft, content, mode, err))
        return err_context(err, "saving %s", name);
    OWNED_FD int file = syncs ? file_open_beneath(dir, draft, err) : -1;
    bool is_written = !syncs || (file >= 0 && file_sync(file, name, err));
    if (is_written && renameat(dir, draft, dir, name) == 0)
        return !syncs || file_sync(dir, name, err);
    if (is_written)
        err_sys(err, "cannot save %s", name);
    unlinkat(dir, draft, 0);
    return false;
}

bool file_publish(int dir, const char *name, const struct buf *content, mode_t mode,
                  struct err *err)
{
    return publish(dir, name, content, mode, false, err);
}

bool file_publish_synced(int dir, const char *name, const struct buf *content, mode_t mode,
                         struct err *err)
{
    return publish(dir, name, content, mode, true, err);
}

int file_create_unnamed(const char *folder, struct err *err)
{
    OWNED char *path = path_join(folder, ".tmp-XXXXXX");
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        err_sys(err, "cannot create a file in %s", folder);
    else
        unlink(path);
    return file;
}

bool file_exists(int dir, const char *name)
{
    struct stat info;
    return fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
}

bool dir_iter_open(struct dir_iter *iter, int dir, const char *name)
{
    OWNED_FD int folder = openat(dir, name, DIR_FLAGS | O_NOFOLLOW);
    *iter = (struct dir_iter){.stream = folder >= 0 ? fdopendir(folder) : NULL, .fd = -1};
    if (iter->stream)
        iter->fd = fd_move(&folder);
    return iter->stream != NULL;
}

const struct dirent *dir_iter_next(struct dir_iter *iter)
{
    struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(iter->stream);
    } while (entry && (str_eq(entry->d_name, ".") || str_eq(entry->d_name, "..")));
    struct stat info;
    if (!entry)
        iter->error = errno;
    else if (entry->d_type == DT_UNKNOWN &&
             fstatat(iter->fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        entry->d_type = (unsigned char)IFTODT(info.st_mode);
    return entry;
}

void dir_iter_close(struct dir_iter *iter)
{
    if (iter->stream)
        closedir(iter->stream);
    *iter = (struct dir_iter){.fd = -1};
}

bool dir_list(int dir, struct strs *names, struct err *err)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (!dir_iter_open(&iter, dir, "."))
        return err_sys(err, "cannot list a folder");
    for (const struct dirent *entry; (entry = dir_iter_next(&iter));)
        strs_add(names, entry->d_name);
    strs_sort(names);
    errno = iter.error;
    return !iter.error || err_sys(err, "cannot list a folder");
}

static bool remove_at(int dir, const char *name, dev_t device, int depth, struct err *err)
{
    struct stat info;
    if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || err_sys(err, "cannot remove %s", name);
    if (!S_ISDIR(info.st_mode))
        return unlinkat(dir, name, 0) == 0 || err_sys(err, "cannot remove %s", name);
    if (depth > 0 && info.st_dev != device)
        return err_set(err, "%s is another file system", name);
    if (depth > TREE_DEPTH_MAX)
        return err_set(err, "%s is more than %d folders deep", name, TREE_DEPTH_MAX);
    /* Go's module cache, for one, leaves folders that their owner cannot write. */
    if ((info.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(dir, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM)
        return err_sys(err, "cannot remove %s", name);
    OWNED_FD int inside = dir_open_beneath(dir, name, err);
    OWNED_STRS struct strs names = {0};
    if (inside < 0 || !dir_list(inside, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!remove_at(inside, names.items[i], info.st_dev, depth + 1, err))
            return false;
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || err_sys(err, "cannot remove %s", name);
}

bool dir_remove_tree(int dir, const char *name, struct err *err)
{
    return remove_at(dir, name, 0, 0, err);
}
