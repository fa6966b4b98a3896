#include "scratch/worktree.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool trusts(const struct depot *depot, const char *name)
{
    OWNED_GIT(git_config) *config = NULL;
    int value;
    return git2.git_repository_config(&config, depot->host) < 0 ||
           git2.git_config_get_bool(&value, config, name) < 0 || value;
}

static bool store(const struct depot *depot, const char *bytes, size_t length, git_oid *id,
                  struct err *err)
{
    return git_ok(git2.git_odb_write(id, depot->objects, bytes, length, GIT_OBJECT_BLOB), err,
                  "storing a file");
}

static bool store_file(const struct depot *depot, int folder, const char *path, git_oid *id,
                       struct err *err)
{
    OWNED_BUF struct buf content = BUF_CAPPED(DEPOT_FILE_MAX);
    OWNED_GIT(git_filter_list) *filters = NULL;
    if (!file_read_beneath(folder, path_name(path), &content, err) ||
        !git_ok(git2.git_filter_list_load(&filters, depot->host, NULL, path, GIT_FILTER_TO_ODB,
                                          GIT_FILTER_ALLOW_UNSAFE),
                err, "reading attributes"))
        return false;
    if (!filters)
        return store(depot, buf_str(&content), content.len, id, err);
    git_buf clean = {0};
    bool ok = git_ok(git2.git_filter_list_apply_to_buffer(&clean, filters, buf_str(&content),
                                                          content.len),
                     err, "converting line ends") &&
              store(depot, clean.ptr, clean.size, id, err);
    git2.git_buf_dispose(&clean);
    return ok;
}

static git_filemode_t file_mode(const struct depot *depot, mode_t found, git_filemode_t usual)
{
    git_filemode_t mode = found & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
    if (usual == GIT_FILEMODE_LINK && !trusts(depot, "core.symlinks"))
        return usual;
    if (!version_is_file(&(struct version){.mode = usual}))
        usual = GIT_FILEMODE_BLOB;
    return mode == usual || trusts(depot, "core.filemode") ? mode : usual;
}

bool worktree_read(const struct depot *depot, const char *path, git_filemode_t usual,
                   struct version *version, size_t *size, struct err *err)
{
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_open_beneath(depot->tree, parent, err);
    struct stat info;
    *version = (struct version){0};
    *size = 0;
    if (folder < 0)
        return err->cause != EACCES;
    if (fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || err_sys(err, "cannot read %s", path);
    if (S_ISLNK(info.st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(folder, path_name(path), target, sizeof target);
        version->mode = GIT_FILEMODE_LINK;
        return (length >= 0 || err_sys(err, "cannot read %s", path)) &&
               store(depot, target, (size_t)length, &version->id, err);
    }
    if (!S_ISREG(info.st_mode))
        return true;
    if (info.st_size > DEPOT_FILE_MAX) {
        err_set(err, "%s is larger than the limit of %d MiB", path, DEPOT_FILE_MAX >> 20);
        return err_cure(err, "Commit it, or have git ignore it.");
    }
    *size = (size_t)info.st_size;
    version->mode = file_mode(depot, info.st_mode, usual);
    return store_file(depot, folder, path, &version->id, err) || err_context(err, "%s", path);
}

bool worktree_is_filtered(const struct depot *depot, const char *path)
{
    const char *filter = NULL;
    return git2.git_attr_get(&filter, depot->host, 0, path, "filter") == 0 &&
           git2.git_attr_value(filter) == GIT_ATTR_VALUE_STRING;
}

bool worktree_status(const struct depot *depot, bool with_untracked, git_status_list **status,
                     struct err *err)
{
    git_status_options options = {.version = GIT_STATUS_OPTIONS_VERSION,
                                  .flags = GIT_STATUS_OPT_EXCLUDE_SUBMODULES};
    if (with_untracked)
        options.flags |= GIT_STATUS_OPT_INCLUDE_UNTRACKED | GIT_STATUS_OPT_RECURSE_UNTRACKED_DIRS;
    if (git_ok(git2.git_status_list_new(status, depot->host, &options), err,
               "looking for uncommitted changes"))
        return true;
    if (strstr(err->text, "extension"))
        err_cure(err, "A split or sparse index cannot be read: `git update-index --no-split-index` "
                      "or `git sparse-checkout reapply --no-sparse-index` makes a plain one.");
    return false;
}

static struct version version_of(const git_diff_file *file)
{
    return (struct version){(git_filemode_t)file->mode, file->id};
}

const char *worktree_status_at(git_status_list *status, git_index *index, size_t at,
                               struct version *in_head, struct version *in_index)
{
    const git_status_entry *entry = git2.git_status_byindex(status, at);
    const git_diff_delta *staged = entry->head_to_index, *unstaged = entry->index_to_workdir;
    const char *path = staged ? staged->new_file.path : unstaged->new_file.path;
    const git_index_entry *known = git2.git_index_get_bypath(index, path, 0);
    *in_index = version_of(staged ? &staged->new_file : &unstaged->old_file);
    *in_head = staged ? version_of(&staged->old_file) : *in_index;
    return known && known->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE ? NULL : path;
}
