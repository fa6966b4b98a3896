#include "scratch/merge.h"

#include "base/path.h"
#include "scratch/worktree.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    PATHS_MAX = 100
};

struct room {
    const struct depot *depot;
    const struct changes *changes;
    struct merge *merge;
    git_index *index;
    bool ignores_case;
};

/* The first kind of obstacle is the one that is reported. */
static void object(struct merge *merge, const char *why, const char *path)
{
    if (merge->why && !str_eq(merge->why, why))
        return;
    merge->why = why;
    if (path && merge->paths.count < PATHS_MAX && !strs_has(&merge->paths, path))
        strs_add(&merge->paths, path);
}

/* What went into the sandbox may stay uncommitted, in files that the merge leaves alone. A file
 * that already is as the merge wants it is from one that was cut short. */
static bool is_harmless(const struct room *self, const char *path, const struct version *in_index,
                        const struct version *now)
{
    const struct change *change = changes_at(self->changes, path);
    if (change)
        return version_same(now, &change->after) &&
               (version_same(in_index, &change->before) || version_same(in_index, &change->after));
    const struct change *lent = changes_at(self->merge->lent, path);
    return lent && version_same(now, &lent->after);
}

/* Only its size can be compared. The merge never writes such a file. */
static bool is_filtered_and_alike(const struct room *self, const char *path)
{
    const git_index_entry *known = git2.git_index_get_bypath(self->index, path, 0);
    struct stat info;
    return known && worktree_is_filtered(self->depot, path) &&
           fstatat(self->depot->tree, path, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           (uint32_t)info.st_size == known->file_size;
}

static bool check_tracked(const struct room *self, struct err *err)
{
    OWNED_GIT(git_status_list) *status = NULL;
    if (!worktree_status(self->depot, false, &status, err))
        return false;
    for (size_t i = 0; i < git2.git_status_list_entrycount(status); i++) {
        struct version in_head, in_index, now;
        size_t size;
        const char *path = worktree_status_at(status, self->index, i, &in_head, &in_index);
        if (!path || (version_same(&in_head, &in_index) && is_filtered_and_alike(self, path)))
            continue;
        if (!worktree_read(self->depot, path, in_index.mode, &now, &size, err))
            return false;
        if (!is_harmless(self, path, &in_index, &now))
            object(self->merge, "the working tree has uncommitted changes", path);
    }
    return true;
}

static bool is_removed(const struct room *self, const char *path)
{
    const struct change *change = changes_at(self->changes, path);
    for (size_t i = 0; !change && self->ignores_case && i < self->changes->count; i++)
        if (!self->changes->items[i].after.mode &&
            strcasecmp(self->changes->items[i].path, path) == 0)
            return true;
    return change && change->before.mode && !version_is_file(&change->after) &&
           change->after.mode != GIT_FILEMODE_LINK;
}

/* Whether nothing will be left at path, or below it, once the removals are done. */
static bool is_vacated(const struct room *self, const char *path)
{
    struct err is_no_folder;
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(self->depot->tree, path, &is_no_folder);
    if (folder < 0 || !dir_list(folder, &names, &is_no_folder))
        return is_removed(self, path);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = str_fmt("%s/%s", path, names.items[i]);
        if (!is_vacated(self, inner))
            return false;
    }
    return true;
}

static void check_parents(const struct room *self, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        OWNED char *parent = str_ndup(path, (size_t)(slash - path));
        struct stat info;
        if (fstatat(self->depot->tree, parent, &info, AT_SYMLINK_NOFOLLOW) < 0)
            return;
        if (S_ISDIR(info.st_mode))
            continue;
        if (!is_removed(self, parent))
            object(self->merge, "untracked or ignored files are in the way", parent);
        return;
    }
}

/* Not by git's status, which knows nothing of ignored files or those assumed to be unchanged. */
static bool check_place(const struct room *self, const struct change *change, struct err *err)
{
    struct version now;
    size_t size;
    const git_index_entry *known = git2.git_index_get_bypath(self->index, change->path, 0);
    if (known && known->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE)
        object(self->merge, "it changes files outside your sparse checkout", change->path);
    if (!worktree_read(self->depot, change->path,
                       change->before.mode ? change->before.mode : change->after.mode, &now, &size,
                       err))
        return false;
    if (change->after.mode)
        check_parents(self, change->path);
    OWNED_FD int folder = now.mode ? -1 : dir_open_beneath(self->depot->tree, change->path, err);
    bool is_known = version_same(&now, &change->before) || version_same(&now, &change->after);
    bool needs_room = change->after.mode && change->after.mode != GIT_FILEMODE_COMMIT;
    if (now.mode ? !is_known && (change->before.mode || !is_removed(self, change->path))
                 : folder >= 0 && needs_room && !is_vacated(self, change->path))
        object(self->merge, "untracked or ignored files are in the way", change->path);
    return true;
}

/* A repository may keep its git folder in the working tree under another name than .git. */
static bool check_path(const struct room *self, const struct change *change, struct err *err)
{
    const char *folders[] = {git2.git_repository_path(self->depot->host),
                             git2.git_repository_commondir(self->depot->host)};
    OWNED char *full = str_fmt("%s/%s/", self->depot->top, change->path);
    for (size_t i = 0; i < COUNT(folders); i++)
        if (!path_below(folders[i], self->depot->top) &&
            strncasecmp(full, folders[i], strlen(folders[i])) == 0)
            return err_refuse(err, "to write %s, in the repository's git folder", change->path);
    if (change->after.mode && worktree_is_filtered(self->depot, change->path))
        object(self->merge, "only git itself can run the filter, such as LFS, that is needed",
               change->path);
    return true;
}

bool merge_check_room(const struct depot *depot, const struct changes *changes, struct merge *merge,
                      struct err *err)
{
    OWNED_GIT(git_index) *index = NULL;
    if (!git_ok(git2.git_repository_index(&index, depot->host), err, "reading the index"))
        return false;
    struct room self = {depot, changes, merge, index,
                        git2.git_index_caps(index) & GIT_INDEX_CAPABILITY_IGNORE_CASE};
    OWNED char *lock = path_join(git2.git_repository_path(depot->host), "index.lock");
    if (git2.git_repository_state(depot->host) != GIT_REPOSITORY_STATE_NONE ||
        git2.git_index_has_conflicts(index))
        object(merge, "a merge, rebase or the like is in progress", NULL);
    if (file_exists(AT_FDCWD, lock))
        object(merge, "another git command holds the index, or died and left its lock", lock);
    if (!check_tracked(&self, err))
        return false;
    for (size_t i = 0; i < changes->count; i++)
        if (!check_path(&self, &changes->items[i], err) ||
            !check_place(&self, &changes->items[i], err))
            return false;
    return true;
}
