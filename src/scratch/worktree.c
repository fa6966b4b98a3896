#include "scratch/worktree.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool expand_folder(struct staging_repo *staging, const struct repo_index_entry *folder,
                          struct repo_index *all, struct err *err)
{
    OWNED_CHANGES struct changes files = {0};
    git_oid tree = worktree_staged(folder).id;
    if (!changes_between_own(staging, &(git_oid){0}, &tree, &files, err))
        return err_context(err, "%s", folder->path);
    for (size_t i = 0; i < files.count; i++) {
        struct repo_index_entry file = {
            .path = pool_fmt(&all->pool, "%s%s", folder->path, files.items[i].path),
            .mode = files.items[i].after.mode,
            .is_skipped = true};
        memcpy(file.id, files.items[i].after.id.id, GIT_OID_RAWSZ);
        repo_index_add(all, file);
    }
    return true;
}

bool worktree_read_index(struct staging_repo *staging, struct repo_index *index, struct err *err)
{
    if (!repo_index_read(staging->top, index)) {
        err_set(err, "cannot read the index of %s", staging->top);
        return err_hint(err, "See whether `git status` can.");
    }
    OWNED struct repo_index_entry *items = index->items;
    size_t count = index->count;
    index->items = NULL;
    index->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!S_ISDIR(items[i].mode))
            repo_index_add(index, items[i]);
        else if (!expand_folder(staging, &items[i], index, err))
            return false;
    }
    return true;
}

struct version worktree_staged(const struct repo_index_entry *file)
{
    struct version version = {0};
    if (file) {
        version.mode = (git_filemode_t)file->mode;
        memcpy(version.id.id, file->id, GIT_OID_RAWSZ);
    }
    return version;
}

void dir_cursor_free(struct dir_cursor *cursor)
{
    fd_close(&cursor->folder);
    free(cursor->path);
    cursor->path = NULL;
}

bool dir_cursor_stat(struct dir_cursor *cursor, const char *path, struct stat *info,
                     struct err *err)
{
    size_t length = (size_t)(path_name(path) - path);
    info->st_mode = 0;
    if (!cursor->path || strlen(cursor->path) != length ||
        memcmp(cursor->path, path, length) != 0) {
        dir_cursor_free(cursor);
        OWNED char *parent = str_ndup(path, length);
        cursor->folder = dir_open_beneath(cursor->top, parent, err);
        if (cursor->folder < 0 && err->kind != ERR_REFUSED && err->cause != ENOENT &&
            err->cause != ENOTDIR)
            return err_context(err, "%s", path);
        cursor->path = str_dup(parent);
    }
    if (cursor->folder < 0 ||
        fstatat(cursor->folder, path + length, info, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    info->st_mode = 0;
    return errno == ENOENT || err_sys(err, "cannot read %s", path);
}

static bool has_mode(const struct staging_repo *staging, const struct stat *info, uint32_t mode)
{
    if (mode == GIT_FILEMODE_COMMIT)
        return S_ISDIR(info->st_mode);
    if (mode == GIT_FILEMODE_LINK)
        return S_ISLNK(info->st_mode) ||
               (S_ISREG(info->st_mode) &&
                !repo_config_bool(&staging->config, "core.symlinks", true));
    return S_ISREG(info->st_mode) && (!(info->st_mode & S_IXUSR) == !(mode & S_IXUSR) ||
                                      !repo_config_bool(&staging->config, "core.filemode", true));
}

static bool read_content(const struct staging_repo *staging, const char *path,
                         const struct stat *info, struct buf *content)
{
    struct err unread;
    if (!S_ISLNK(info->st_mode))
        return info->st_size <= STAGING_FILE_MAX &&
               file_read_beneath(staging->tree, path, content, &unread);
    char target[PATH_MAX];
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_open_beneath(staging->tree, parent, &unread);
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

bool worktree_is_racy(const struct repo_index *index, const struct repo_index_entry *file)
{
    uint32_t second = (uint32_t)index->written.tv_sec;
    return file->modified > second ||
           (file->modified == second &&
            (!file->modified_ns || file->modified_ns >= index->written.tv_nsec));
}

static bool has_same_times(const struct repo_index_entry *file, const struct stat *info)
{
    return repo_index_entry_is_unchanged(file, info) && file->changed == (uint32_t)info->st_ctime &&
           (!file->modified_ns || file->modified_ns == PLATFORM_MODIFIED(info).tv_nsec) &&
           (!file->changed_ns || file->changed_ns == PLATFORM_CHANGED(info).tv_nsec);
}

bool worktree_is_unchanged(const struct staging_repo *staging, const struct repo_index *index,
                           const struct repo_index_entry *file, const struct stat *info)
{
    if (file->stage || file->is_intent_to_add || !has_mode(staging, info, file->mode))
        return false;
    if (file->mode == GIT_FILEMODE_COMMIT)
        return true;
    /* git gives an entry the size 0 when it has found the times to be wrong. */
    if (file->size && has_same_times(file, info) && !worktree_is_racy(index, file))
        return true;
    if (file->size && file->size != (uint32_t)info->st_size)
        return false;
    OWNED_BUF struct buf content = BUF_CAPPED(STAGING_FILE_MAX);
    struct version staged = worktree_staged(file);
    return read_content(staging, file->path, info, &content) &&
           is_blob(buf_str(&content), content.len, &staged.id);
}

bool worktree_has(const struct staging_repo *staging, const char *path,
                  const struct version *version)
{
    struct err unread;
    struct stat info;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(staging->tree);
    if (staging->tree < 0 || !dir_cursor_stat(&cursor, path, &info, &unread))
        return false;
    if (!version->mode)
        return !info.st_mode || S_ISDIR(info.st_mode);
    if (!has_mode(staging, &info, version->mode))
        return false;
    if (version->mode == GIT_FILEMODE_COMMIT)
        return true;
    OWNED_BUF struct buf content = BUF_CAPPED(STAGING_FILE_MAX);
    if (!read_content(staging, path, &info, &content))
        return false;
    if (is_blob(buf_str(&content), content.len, &version->id))
        return true;
    OWNED_GIT(git_filter_list) *filters = NULL;
    git_buf clean = {0};
    if (!version_is_file(version) ||
        git2.git_filter_list_load(&filters, staging->host, NULL, path, GIT_FILTER_TO_ODB,
                                  GIT_FILTER_ALLOW_UNSAFE) < 0)
        return false;
    bool is_same = filters &&
                   git2.git_filter_list_apply_to_buffer(&clean, filters, buf_str(&content),
                                                        content.len) == 0 &&
                   is_blob(clean.ptr, clean.size, &version->id);
    git2.git_buf_dispose(&clean);
    return is_same;
}
