#include "scratch/worktree.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool expand_folder(struct depot *depot, const struct tracked_file *folder,
                          struct tracked_files *all, struct err *err)
{
    OWNED_CHANGES struct changes files = {0};
    git_oid tree = worktree_staged(folder).id;
    if (!changes_between_own(depot, &(git_oid){0}, &tree, &files, err))
        return err_context(err, "%s", folder->path);
    for (size_t i = 0; i < files.count; i++) {
        struct tracked_file file = {
            .path = pool_fmt(&all->pool, "%s%s", folder->path, files.items[i].path),
            .mode = files.items[i].after.mode,
            .is_skipped = true};
        memcpy(file.id, files.items[i].after.id.id, GIT_OID_RAWSZ);
        tracked_files_add(all, file);
    }
    return true;
}

bool worktree_read_index(struct depot *depot, struct tracked_files *index, struct err *err)
{
    if (!tracked_files_read(depot->top, index)) {
        err_set(err, "cannot read the index of %s", depot->top);
        return err_cure(err, "See whether `git status` can.");
    }
    OWNED struct tracked_file *items = index->items;
    size_t count = index->count;
    index->items = NULL;
    index->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!S_ISDIR(items[i].mode))
            tracked_files_add(index, items[i]);
        else if (!expand_folder(depot, &items[i], index, err))
            return false;
    }
    return true;
}

struct version worktree_staged(const struct tracked_file *file)
{
    struct version version = {0};
    if (file) {
        version.mode = (git_filemode_t)file->mode;
        memcpy(version.id.id, file->id, GIT_OID_RAWSZ);
    }
    return version;
}

void finder_free(struct finder *finder)
{
    fd_close(&finder->folder);
    free(finder->path);
    finder->path = NULL;
}

bool finder_stat(struct finder *finder, const char *path, struct stat *info, struct err *err)
{
    size_t length = (size_t)(path_name(path) - path);
    info->st_mode = 0;
    if (!finder->path || strlen(finder->path) != length ||
        memcmp(finder->path, path, length) != 0) {
        finder_free(finder);
        OWNED char *parent = str_ndup(path, length);
        finder->folder = dir_open_beneath(finder->top, parent, err);
        if (finder->folder < 0 && err->kind != ERR_REFUSED && err->cause != ENOENT &&
            err->cause != ENOTDIR)
            return err_context(err, "%s", path);
        finder->path = str_dup(parent);
    }
    if (finder->folder < 0 ||
        fstatat(finder->folder, path + length, info, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    info->st_mode = 0;
    return errno == ENOENT || err_sys(err, "cannot read %s", path);
}

static bool has_mode(const struct depot *depot, const struct stat *info, uint32_t mode)
{
    if (mode == GIT_FILEMODE_COMMIT)
        return S_ISDIR(info->st_mode);
    if (mode == GIT_FILEMODE_LINK)
        return S_ISLNK(info->st_mode) ||
               (S_ISREG(info->st_mode) && !repo_config_bool(&depot->config, "core.symlinks", true));
    return S_ISREG(info->st_mode) && (!(info->st_mode & S_IXUSR) == !(mode & S_IXUSR) ||
                                      !repo_config_bool(&depot->config, "core.filemode", true));
}

static bool read_content(const struct depot *depot, const char *path, const struct stat *info,
                         struct buf *content)
{
    struct err unread;
    if (!S_ISLNK(info->st_mode))
        return info->st_size <= DEPOT_FILE_MAX &&
               file_read_beneath(depot->tree, path, content, &unread);
    char target[PATH_MAX];
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_open_beneath(depot->tree, parent, &unread);
    ssize_t length = folder < 0 ? -1 : readlinkat(folder, path_name(path), target, sizeof target);
    if (length > 0)
        buf_add_bytes(content, target, (size_t)length);
    return length > 0;
}

static bool is_blob(const char *bytes, size_t length, const git_oid *id)
{
    git_oid found;
    return git2.git_odb_hash(&found, bytes, length, GIT_OBJECT_BLOB) == 0 && oid_same(&found, id);
}

bool worktree_is_racy(const struct tracked_files *index, const struct tracked_file *file)
{
    uint32_t second = (uint32_t)index->written.tv_sec;
    return file->modified > second ||
           (file->modified == second &&
            (!file->modified_ns || file->modified_ns >= index->written.tv_nsec));
}

static bool has_same_times(const struct tracked_file *file, const struct stat *info)
{
    return tracked_file_is_unchanged(file, info) && file->changed == (uint32_t)info->st_ctime &&
           (!file->modified_ns || file->modified_ns == PLATFORM_MODIFIED(info).tv_nsec) &&
           (!file->changed_ns || file->changed_ns == PLATFORM_CHANGED(info).tv_nsec);
}

bool worktree_is_unchanged(const struct depot *depot, const struct tracked_files *index,
                           const struct tracked_file *file, const struct stat *info)
{
    if (file->stage || file->is_intent_to_add || !has_mode(depot, info, file->mode))
        return false;
    if (file->mode == GIT_FILEMODE_COMMIT)
        return true;
    /* git gives an entry the size 0 when it has found the times to be wrong. */
    if (file->size && has_same_times(file, info) && !worktree_is_racy(index, file))
        return true;
    if (file->size && file->size != (uint32_t)info->st_size)
        return false;
    OWNED_BUF struct buf content = BUF_CAPPED(DEPOT_FILE_MAX);
    struct version staged = worktree_staged(file);
    return read_content(depot, file->path, info, &content) &&
           is_blob(buf_str(&content), content.len, &staged.id);
}

bool worktree_has(const struct depot *depot, const char *path, const struct version *version)
{
    struct err unread;
    struct stat info;
    OWNED_FINDER struct finder finder = FINDER_IN(depot->tree);
    if (depot->tree < 0 || !finder_stat(&finder, path, &info, &unread))
        return false;
    if (!version->mode)
        return !info.st_mode || S_ISDIR(info.st_mode);
    if (!has_mode(depot, &info, version->mode))
        return false;
    if (version->mode == GIT_FILEMODE_COMMIT)
        return true;
    OWNED_BUF struct buf content = BUF_CAPPED(DEPOT_FILE_MAX);
    if (!read_content(depot, path, &info, &content))
        return false;
    if (is_blob(buf_str(&content), content.len, &version->id))
        return true;
    OWNED_GIT(git_filter_list) *filters = NULL;
    git_buf clean = {0};
    if (!version_is_file(version) ||
        git2.git_filter_list_load(&filters, depot->host, NULL, path, GIT_FILTER_TO_ODB,
                                  GIT_FILTER_ALLOW_UNSAFE) < 0)
        return false;
    bool is_same = filters &&
                   git2.git_filter_list_apply_to_buffer(&clean, filters, buf_str(&content),
                                                        content.len) == 0 &&
                   is_blob(clean.ptr, clean.size, &version->id);
    git2.git_buf_dispose(&clean);
    return is_same;
}
