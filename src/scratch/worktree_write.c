#include "scratch/worktree.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT ".sandbox-merge.tmp"

static int open_parent(const struct depot *depot, const char *path, mode_t mode, struct err *err)
{
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    return dir_make_beneath(depot->tree, parent, mode, err);
}

static void remove_empty_parents(const struct depot *depot, const char *path)
{
    struct err ignored;
    OWNED char *rest = str_dup(path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        OWNED_FD int folder = open_parent(depot, rest, 0, &ignored);
        if (folder < 0 || unlinkat(folder, path_name(rest), AT_REMOVEDIR) < 0)
            return;
    }
}

/* A submodule's folder goes only if it is empty, as with git. */
static bool take_away(const struct depot *depot, const struct change *change, struct err *err)
{
    OWNED_FD int folder = open_parent(depot, change->path, 0, err);
    const char *name = path_name(change->path);
    struct stat info;
    if (folder < 0 || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return folder >= 0 || err->cause != EACCES;
    if (S_ISDIR(info.st_mode))
        (void)unlinkat(folder, name, AT_REMOVEDIR);
    else if (unlinkat(folder, name, 0) < 0)
        return err_sys(err, "cannot remove %s", change->path);
    remove_empty_parents(depot, change->path);
    return true;
}

/* A file that only its owner could read stays that way. */
static mode_t permissions(int folder, const struct change *change)
{
    struct stat info;
    mode_t mode = 0666;
    if (fstatat(folder, path_name(change->path), &info, AT_SYMLINK_NOFOLLOW) == 0)
        mode &= info.st_mode;
    return change->after.mode == GIT_FILEMODE_BLOB_EXECUTABLE ? mode | (mode & 0444) >> 2 : mode;
}

static bool write_draft(const struct depot *depot, int folder, const struct change *change,
                        struct err *err)
{
    OWNED_GIT(git_blob) *blob = NULL;
    if (!git_ok(git2.git_blob_lookup(&blob, depot->host, &change->after.id), err, "reading it"))
        return false;
    if (change->after.mode == GIT_FILEMODE_LINK) {
        OWNED char *target =
            str_ndup(git2.git_blob_rawcontent(blob), (size_t)git2.git_blob_rawsize(blob));
        return symlinkat(target, folder, DRAFT) == 0 || err_sys(err, "cannot make a link");
    }
    git_blob_filter_options options = {.version = GIT_BLOB_FILTER_OPTIONS_VERSION};
    git_buf content = {0};
    bool ok = git_ok(git2.git_blob_filter(&content, blob, change->path, &options), err,
                     "converting line ends") &&
              file_write_new(folder, DRAFT, &(struct buf){.data = content.ptr, .len = content.size},
                             permissions(folder, change), err);
    git2.git_buf_dispose(&content);
    return ok;
}

static bool put(const struct depot *depot, const struct change *change, struct err *err)
{
    OWNED_FD int folder = open_parent(depot, change->path, 0777, err);
    const char *name = path_name(change->path);
    if (folder < 0)
        return false;
    if (change->after.mode == GIT_FILEMODE_COMMIT) {
        (void)unlinkat(folder, name, 0);
        return mkdirat(folder, name, 0777) == 0 || errno == EEXIST || err_sys(err, "cannot create");
    }
    (void)unlinkat(folder, DRAFT, 0);
    if (!write_draft(depot, folder, change, err))
        return false;
    (void)unlinkat(folder, name, AT_REMOVEDIR);
    if (renameat(folder, DRAFT, folder, name) == 0)
        return true;
    err_sys(err, "cannot replace it");
    (void)unlinkat(folder, DRAFT, 0);
    return false;
}

static bool note_in_index(git_index *index, const struct depot *depot, const struct change *change,
                          struct err *err)
{
    struct stat info = {0};
    (void)fstatat(depot->tree, change->path, &info, AT_SYMLINK_NOFOLLOW);
    git_index_entry entry = {
        .ctime = {(int32_t)info.st_ctime, (uint32_t)PLATFORM_CHANGED(&info).tv_nsec},
        .mtime = {(int32_t)info.st_mtime, (uint32_t)PLATFORM_MODIFIED(&info).tv_nsec},
        .dev = (uint32_t)info.st_dev,
        .ino = (uint32_t)info.st_ino,
        .mode = change->after.mode,
        .uid = info.st_uid,
        .gid = info.st_gid,
        .file_size = (uint32_t)info.st_size,
        .id = change->after.id,
        .path = change->path,
    };
    return git_ok(git2.git_index_add(index, &entry), err, "updating the index");
}

/* Removals come first, since a file may take a folder's place. */
static bool apply(const struct depot *depot, const struct changes *changes, bool goes_on,
                  struct err *err)
{
    OWNED_GIT(git_index) *index = NULL;
    if (!git_ok(git2.git_repository_index(&index, depot->host), err, "reading the index"))
        return false;
    for (size_t i = 0; i < 2 * changes->count; i++) {
        const struct change *change = &changes->items[i < changes->count ? i : i - changes->count];
        bool is_removal = !change->after.mode;
        if (is_removal != (i < changes->count))
            continue;
        if (is_removal)
            (void)git2.git_index_remove(index, change->path, 0);
        bool ok = is_removal ? take_away(depot, change, err)
                             : put(depot, change, err) && note_in_index(index, depot, change, err);
        if (!ok && !goes_on)
            return err_context(err, "%s", change->path);
    }
    return git_ok(git2.git_index_write(index), err, "writing the index");
}

void worktree_change_back(const struct depot *depot, const struct changes *changes)
{
    struct err ignored;
    OWNED_CHANGES struct changes back = {0};
    for (size_t i = 0; i < changes->count; i++)
        changes_add(&back, changes->items[i].path, changes->items[i].after,
                    changes->items[i].before);
    (void)apply(depot, &back, true, &ignored);
}

bool worktree_change(const struct depot *depot, const struct changes *changes, struct err *err)
{
    if (apply(depot, changes, false, err))
        return true;
    worktree_change_back(depot, changes);
    return false;
}
