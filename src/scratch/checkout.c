/* Checks that a checkout can be done as git would do it, writes the new files aside, swaps them
 * with the old ones, and moves the index and HEAD. */
#include "scratch/merge.h"

#include "scratch/refs.h"
#include "scratch/worktree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define ATTRIBUTES ".gitattributes"
#define CLEAR_THE_WAY "Commit, stash or move what is in the way and merge again, or run"

/* Both mirror the working tree, so each file is in exactly one of the three. */
#define NEW CHECKOUT_FOLDER "/new/"
#define OLD CHECKOUT_FOLDER "/old/"
#define HERE ""

#define LOCK "index.lock"

enum {
    RULES_MAX = 16 << 20,
    LOCK_TIMEOUT_MS = 10000,
    LOCK_POLL_MS = 2,
    INDEX_MAX = 1 << 30,
};

struct plan {
    struct staging_repo *staging;
    const struct changes *changes;
    struct merge_blocker *blocker;
    struct repo_index index;
    git_repository *view; /* has the attributes as they will be afterwards */
    struct dir_cursor cursor;
    struct strs cone; /* the patterns of a sparse checkout in cone mode */

    /* For each change, as the check found it. */
    bool *skipped; /* it lies outside the sparse checkout */
    struct timespec *modified;
};

static void plan_free(struct plan *plan)
{
    repo_index_free(&plan->index);
    git_repository_release(&plan->view);
    dir_cursor_free(&plan->cursor);
    strs_free(&plan->cone);
    free(plan->skipped);
    free(plan->modified);
}

static void leave_to_git(struct plan *plan, const char *path)
{
    merge_blocker_add(plan->blocker, "dirty",
                      "only git itself can write files that need a filter, such as LFS, or another "
                      "encoding",
                      "Run", path);
}

static void in_the_way(struct plan *plan, const char *path)
{
    merge_blocker_add(plan->blocker, "dirty", "untracked or ignored files are in the way",
                      CLEAR_THE_WAY, path);
}

static void uncommitted(struct plan *plan, const char *path)
{
    merge_blocker_add(plan->blocker, "dirty", "it would overwrite uncommitted changes",
                      CLEAR_THE_WAY, path);
}

static bool check_operation(struct plan *plan, struct err *err)
{
    static const char *const in_reftable[] = {"CHERRY_PICK_HEAD", "REVERT_HEAD"};
    const struct repo_index *index = &plan->index;
    bool is_busy = git2.git_repository_state(plan->staging->host) != GIT_REPOSITORY_STATE_NONE;
    for (size_t i = 0; i < index->count; i++)
        is_busy = is_busy || index->items[i].stage;
    for (size_t i = 0; plan->staging->reftable && i < COUNT(in_reftable); i++) {
        git_oid commit;
        if (!refs_read(plan->staging, in_reftable[i], &commit, err))
            return false;
        is_busy = is_busy || !oid_is_none(&commit);
    }
    if (is_busy)
        merge_blocker_add(plan->blocker, "dirty", "a merge, rebase or the like is in progress",
                          "Finish that and merge again, or then run", NULL);
    return true;
}

/* As git does in a checkout: the version that the index will have, else the file that is there. */
static bool add_attributes(struct plan *plan, git_index *rules, const char *path, struct err *err)
{
    const struct change *change = changes_at(plan->changes, path);
    struct version version =
        change ? change->after : worktree_staged(repo_index_find(&plan->index, path));
    OWNED_BUF struct buf text = BUF_CAPPED(RULES_MAX);
    if (!change && !version.mode &&
        file_read_beneath(plan->staging->tree, path, &text, ERR_IGNORED)) {
        version.mode = GIT_FILEMODE_BLOB;
        if (!git_ok(git2.git_odb_write(&version.id, plan->staging->objects, buf_str(&text),
                                       text.len, GIT_OBJECT_BLOB),
                    err, path))
            return false;
    }
    OWNED_GIT(git_blob) *blob = NULL;
    if (!version_is_file(&version) ||
        git2.git_blob_lookup(&blob, plan->staging->own, &version.id) < 0)
        return true;
    OWNED char *lines =
        str_ndup(git2.git_blob_rawcontent(blob), (size_t)git2.git_blob_rawsize(blob));
    if (*lines == '"' || strstr(lines, "\n\""))
        merge_blocker_add(plan->blocker, "dirty", "only git itself can read attributes in quotes",
                          "Run", path);
    git_index_entry entry = {.mode = GIT_FILEMODE_BLOB, .id = version.id, .path = path};
    return git_ok(git2.git_index_add(rules, &entry), err, path);
}

static bool load_attributes(struct plan *plan, struct err *err)
{
    const struct changes *changes = plan->changes;
    OWNED char *empty = path_join(plan->staging->folder, "refs");
    OWNED_GIT(git_index) *rules = NULL;
    if (!staging_view(plan->staging, empty, &plan->view, err) ||
        !git_ok(git2.git_repository_index(&rules, plan->view), err, "reading attributes"))
        return false;
    for (size_t i = 0; i < changes->count; i++) {
        const char *path = changes->items[i].path;
        for (size_t length = 0, total = strlen(path); length < total;
             length += strcspn(path + length, "/") + 1) {
            OWNED char *file = str_fmt("%.*s" ATTRIBUTES, (int)length, path);
            bool is_seen = i && strncmp(changes->items[i - 1].path, path, length) == 0;
            if (!is_seen && !add_attributes(plan, rules, file, err))
                return false;
        }
    }
    return true;
}

static bool needs_git(const struct plan *plan, const char *path)
{
    static const char *const names[] = {"filter", "working-tree-encoding", "ident"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = NULL;
        if (git2.git_attr_get(&value, plan->view, 0, path, names[i]) < 0)
            return true;
        git_attr_value_t kind = git2.git_attr_value(value);
        if (kind == GIT_ATTR_VALUE_TRUE || kind == GIT_ATTR_VALUE_STRING)
            return true;
    }
    return false;
}

static void load_cone(struct plan *plan)
{
    const struct repo_config *config = &plan->staging->config;
    OWNED char *path = path_join(plan->staging->git_folder, "info/sparse-checkout");
    OWNED_BUF struct buf text = BUF_CAPPED(RULES_MAX);
    if (repo_config_bool(config, "core.sparsecheckout", false) &&
        repo_config_bool(config, "core.sparsecheckoutcone", false) &&
        file_read(path, &text, ERR_IGNORED) && !strchr(buf_str(&text), '\\'))
        strs_split(&plan->cone, buf_str(&text), "\r\n");
    if (!strs_has(&plan->cone, "!/*/"))
        strs_free(&plan->cone);
}

/* A folder is listed as "/a/". If only its own files are wanted, a line for its folders follows. */
static bool is_outside_cone(const struct plan *plan, const char *path)
{
    for (const char *slash = path; plan->cone.count && (slash = strchr(slash, '/')); slash++) {
        OWNED char *folder = str_fmt("/%.*s/", (int)(slash - path), path);
        OWNED char *below = str_fmt("!%s*/", folder);
        if (!strs_has(&plan->cone, folder))
            return true;
        if (!strs_has(&plan->cone, below))
            break;
    }
    return false;
}

/* The disk may ignore case, and so have the file under a name that the merge removes. */
static bool is_removed(struct plan *plan, const char *path, const struct stat *info)
{
    const struct changes *changes = plan->changes;
    const struct change *change = changes_at(changes, path);
    if (change && change->before.mode)
        return !change->after.mode || change->before.mode == GIT_FILEMODE_COMMIT;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(plan->staging->tree);
    for (size_t i = 0; i < changes->count; i++) {
        struct stat other;
        change = &changes->items[i];
        if (!change->after.mode && strcasecmp(change->path, path) == 0 &&
            dir_cursor_stat(&cursor, change->path, &other, ERR_IGNORED) && other.st_mode &&
            other.st_ino == info->st_ino)
            return true;
    }
    return false;
}

/* Whether no file will be left below path once the removals are done. */
static bool ends_up_empty(struct plan *plan, const char *path)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(plan->staging->tree, path, ERR_IGNORED);
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        OWNED char *inner = str_fmt("%s/%s", path, names.items[i]);
        if (fstatat(folder, names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (!(S_ISDIR(info.st_mode) ? ends_up_empty(plan, inner) : is_removed(plan, inner, &info)))
            return false;
    }
    return true;
}

static bool stays_staged(const struct plan *plan, const char *path)
{
    const struct change *change = changes_at(plan->changes, path);
    return repo_index_find(&plan->index, path) && !(change && !change->after.mode);
}

/* A new file needs folders above it, and no folder in its own place: on disk and in the index. */
static bool check_path_conflicts(struct plan *plan, const char *path, struct err *err)
{
    const struct repo_index *index = &plan->index;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        OWNED char *parent = str_ndup(path, (size_t)(slash - path));
        struct stat info;
        if (!dir_cursor_stat(&plan->cursor, parent, &info, err))
            return false;
        if (stays_staged(plan, parent))
            uncommitted(plan, parent);
        else if (info.st_mode && !S_ISDIR(info.st_mode) && !is_removed(plan, parent, &info))
            in_the_way(plan, parent);
    }
    if (!repo_index_in_folder(index, path))
        return true;
    for (size_t i = 0; i < index->count; i++)
        if (path_below(path, index->items[i].path) && stays_staged(plan, index->items[i].path))
            uncommitted(plan, index->items[i].path);
    return true;
}

static bool report_case_conflict(struct plan *plan, const char *path)
{
    static const char why[] = "this disk takes two of its names for one";
    const struct repo_index *index = &plan->index;
    if (!repo_config_bool(&plan->staging->config, "core.ignorecase", false))
        return false;
    for (size_t i = 0; i < index->count; i++) {
        const char *other = index->items[i].path;
        if (strcasecmp(other, path) != 0 || str_eq(other, path))
            continue;
        merge_blocker_add(plan->blocker, "dirty", why, "Rename one inside and merge again, or run",
                          other);
        merge_blocker_add(plan->blocker, "dirty", why, plan->blocker->hint, path);
        return true;
    }
    return false;
}

/* A file that is already as the merge wants it is from a merge that was cut short. */
static void check_present(struct plan *plan, const struct change *change,
                          const struct repo_index_entry *file, const struct stat *info)
{
    const char *path = change->path;
    if (S_ISDIR(info->st_mode)) {
        if (change->after.mode && change->after.mode != GIT_FILEMODE_COMMIT &&
            !ends_up_empty(plan, path))
            in_the_way(plan, path);
        return;
    }
    if (file && worktree_is_unchanged(plan->staging, &plan->index, file, info))
        return;
    if (worktree_has(plan->staging, path, &change->before) ||
        worktree_has(plan->staging, path, &change->after))
        return;
    if (change->before.mode)
        uncommitted(plan, path);
    else if (!is_removed(plan, path, info) && !report_case_conflict(plan, path))
        in_the_way(plan, path);
}

/* A repository may keep its git folder in the working tree under another name than .git. */
static bool check_name(const struct plan *plan, const char *path, struct err *err)
{
    const char *folders[] = {plan->staging->git_folder, plan->staging->common};
    OWNED char *full = str_fmt("%s/%s/", plan->staging->top, path);
    for (size_t i = 0; i < COUNT(folders); i++) {
        OWNED char *folder = str_fmt("%s/", folders[i]);
        if (!path_below(folders[i], plan->staging->top) &&
            strncasecmp(full, folder, strlen(folder)) == 0)
            return err_refuse(err, "to write %s, in the repository's git folder", path);
    }
    return strncasecmp(path, CHECKOUT_FOLDER, strlen(CHECKOUT_FOLDER)) != 0 ||
           err_refuse(err, "to write %s, a name that the merge uses itself", path);
}

/* git would write such a file again, and so undo the user's `rm` or `mv`. One that a killed merge
 * has moved aside was not deleted. */
static bool was_deleted(struct plan *plan, const struct change *change)
{
    OWNED char *aside = str_fmt(OLD "%s", change->path);
    struct stat info = {0};
    if (!change->before.mode || change->before.mode == GIT_FILEMODE_COMMIT || !change->after.mode)
        return false;
    return !dir_cursor_stat(&plan->cursor, aside, &info, ERR_IGNORED) || !info.st_mode;
}

static bool check_change(struct plan *plan, size_t at, struct err *err)
{
    const struct change *change = &plan->changes->items[at];
    const struct repo_index_entry *file = repo_index_find(&plan->index, change->path);
    struct version staged = worktree_staged(file);
    struct stat info = {0};
    if (!check_name(plan, change->path, err) ||
        !dir_cursor_stat(&plan->cursor, change->path, &info, err))
        return false;
    if (!version_same(&staged, &change->before) && !version_same(&staged, &change->after))
        uncommitted(plan, change->path);
    bool is_skipped =
        !info.st_mode && (file ? file->is_skipped : is_outside_cone(plan, change->path));
    plan->skipped[at] = is_skipped;
    plan->modified[at] = PLATFORM_MODIFIED(&info);
    if (info.st_mode)
        check_present(plan, change, file, &info);
    else if (!is_skipped && was_deleted(plan, change))
        uncommitted(plan, change->path);
    if (!is_skipped && version_is_file(&change->after) && needs_git(plan, change->path))
        leave_to_git(plan, change->path);
    return !change->after.mode || check_path_conflicts(plan, change->path, err);
}

/* Adds to the blocker whatever git would refuse, or would write otherwise. */
static bool check_all(struct plan *plan, struct err *err)
{
    plan->skipped = mem_alloc((plan->changes->count + 1) * sizeof *plan->skipped);
    plan->modified = mem_alloc((plan->changes->count + 1) * sizeof *plan->modified);
    if (!check_operation(plan, err) || !load_attributes(plan, err))
        return false;
    load_cone(plan);
    for (size_t i = 0; i < plan->changes->count; i++)
        if (!check_change(plan, i, err))
            return false;
    return true;
}

/* A mode of 0 makes no folder. */
static int open_parent(const struct staging_repo *staging, const char *root, const char *path,
                       mode_t mode, struct err *err)
{
    OWNED char *parent = str_fmt("%s%.*s", root, (int)(path_name(path) - path), path);
    return dir_make_beneath(staging->tree, parent, mode, err);
}

static bool stat_in(const struct staging_repo *staging, const char *root, const char *path,
                    struct stat *info)
{
    OWNED_FD int folder = open_parent(staging, root, path, 0, ERR_IGNORED);
    return folder >= 0 && fstatat(folder, path_name(path), info, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_file(const struct staging_repo *staging, const char *root, const char *path)
{
    struct stat info;
    return stat_in(staging, root, path, &info) && !S_ISDIR(info.st_mode);
}

/* Removes a folder that holds only folders. */
static void remove_if_empty(int parent, const char *name)
{
    OWNED_FD int folder = dir_open_beneath(parent, name, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++)
        remove_if_empty(folder, names.items[i]);
    (void)unlinkat(parent, name, AT_REMOVEDIR);
}

static bool move(const struct staging_repo *staging, const char *from, const char *to,
                 const char *path, struct err *err)
{
    const char *name = path_name(path);
    OWNED_FD int source = open_parent(staging, from, path, 0, err);
    OWNED_FD int target = source < 0 ? -1 : open_parent(staging, to, path, 0777, err);
    if (target < 0)
        return err_context(err, "%s", path);
    remove_if_empty(target, name);
    return renameat(source, name, target, name) == 0 || err_sys(err, "cannot replace %s", path);
}

/* A submodule's folder goes only if it is empty, as with git. */
static void remove_empty_folders(const struct staging_repo *staging, const char *path)
{
    OWNED char *rest = str_fmt("%s/", path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        OWNED_FD int folder = open_parent(staging, HERE, rest, 0, ERR_IGNORED);
        if (folder >= 0 && unlinkat(folder, path_name(rest), AT_REMOVEDIR) < 0 && errno != ENOENT)
            return;
    }
}

static bool is_written(const struct plan *plan, size_t at)
{
    git_filemode_t mode = plan->changes->items[at].after.mode;
    return mode && mode != GIT_FILEMODE_COMMIT && !plan->skipped[at];
}

/* A file that only its owner could read stays that way. */
static mode_t permissions(const struct staging_repo *staging, const struct change *change)
{
    struct stat info;
    mode_t mode = 0666;
    if (stat_in(staging, HERE, change->path, &info) && S_ISREG(info.st_mode))
        mode &= info.st_mode;
    return change->after.mode == GIT_FILEMODE_BLOB_EXECUTABLE ? mode | (mode & 0444) >> 2 : mode;
}

static bool write_content(const struct plan *plan, int folder, const struct change *change,
                          struct err *err)
{
    const char *name = path_name(change->path);
    OWNED_GIT(git_blob) *blob = NULL;
    if (!git_ok(git2.git_blob_lookup(&blob, plan->view, &change->after.id), err, "reading it"))
        return false;
    struct buf raw = {.data = (char *)git2.git_blob_rawcontent(blob),
                      .len = (size_t)git2.git_blob_rawsize(blob)};
    if (change->after.mode == GIT_FILEMODE_LINK) {
        OWNED char *target = str_ndup(raw.data, raw.len);
        if (!repo_config_bool(&plan->staging->config, "core.symlinks", true))
            return file_write_new(folder, name, &raw, 0666, err);
        return symlinkat(target, folder, name) == 0 || err_sys(err, "cannot make a link");
    }
    git_blob_filter_options options = {.version = GIT_BLOB_FILTER_OPTIONS_VERSION};
    git_buf content = {0};
    bool ok = git_ok(git2.git_blob_filter(&content, blob, change->path, &options), err,
                     "converting line ends") &&
              file_write_new(folder, name, &(struct buf){.data = content.ptr, .len = content.size},
                             permissions(plan->staging, change), err);
    git2.git_buf_dispose(&content);
    return ok;
}

/* The disk itself says which names it takes for the same, whatever its rules for case are. */
static bool check_distinct(const struct plan *plan, size_t at, struct err *err)
{
    const char *path = plan->changes->items[at].path;
    OWNED char *part = str_dup(path);
    struct stat taken, other;
    while (!stat_in(plan->staging, NEW, part, &taken)) {
        if (!strchr(part, '/'))
            return true;
        *strrchr(part, '/') = '\0';
    }
    if (S_ISDIR(taken.st_mode) && !str_eq(part, path))
        return true;
    const char *first = "another";
    for (size_t i = 0; i < at; i++) {
        const char *earlier = plan->changes->items[i].path;
        if (stat_in(plan->staging, NEW, earlier, &other) &&
            (other.st_ino == taken.st_ino || strncasecmp(earlier, part, strlen(part)) == 0))
            first = earlier;
    }
    err_refuse(err, "to write both %s and %s: this disk takes them for one name", first, path);
    return err_hint(err, "Rename one inside, then merge again.");
}

/* git ignores it, so that no `git add -A` commits what a killed merge has left there. */
static bool make_checkout_folder(const struct staging_repo *staging, struct err *err)
{
    OWNED_BUF struct buf rules = {0};
    if (!dir_remove_tree(staging->tree, CHECKOUT_FOLDER, err))
        return false;
    OWNED_FD int folder = dir_make_beneath(staging->tree, CHECKOUT_FOLDER, 0777, err);
    buf_add(&rules, "*\n");
    return folder >= 0 && file_write_new(folder, ".gitignore", &rules, 0666, err);
}

static bool write_new_files(const struct plan *plan, struct err *err)
{
    if (!make_checkout_folder(plan->staging, err))
        return false;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (!is_written(plan, i))
            continue;
        if (!check_distinct(plan, i, err))
            return false;
        OWNED_FD int folder = open_parent(plan->staging, NEW, change->path, 0777, err);
        if (folder < 0 || !write_content(plan, folder, change, err))
            return err_context(err, "%s", change->path);
    }
    return true;
}

/* An editor may have saved the file while the new ones were written. */
static bool move_aside(const struct plan *plan, size_t at, struct err *err)
{
    const char *path = plan->changes->items[at].path;
    const struct timespec *checked = &plan->modified[at];
    struct stat info;
    if (!stat_in(plan->staging, HERE, path, &info) || S_ISDIR(info.st_mode))
        return true;
    if (info.st_mtime == checked->tv_sec && PLATFORM_MODIFIED(&info).tv_nsec == checked->tv_nsec)
        return move(plan->staging, HERE, OLD, path, err);
    err_set(err, "%s changed meanwhile", path);
    return err_transient(err);
}

/* Removals come first, since a file may take a folder's place. */
static bool swap_files(const struct plan *plan, struct err *err)
{
    const struct staging_repo *staging = plan->staging;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const char *path = plan->changes->items[i].path;
        if (is_written(plan, i) || plan->skipped[i])
            continue;
        if (!move_aside(plan, i, err))
            return false;
        remove_empty_folders(staging, path);
    }
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (change->after.mode == GIT_FILEMODE_COMMIT && !plan->skipped[i]) {
            OWNED_FD int folder = dir_make_beneath(staging->tree, change->path, 0777, err);
            if (folder < 0)
                return false;
        }
        if (!is_written(plan, i))
            continue;
        if (!move_aside(plan, i, err))
            return false;
        if (!move(staging, NEW, HERE, change->path, err))
            return false;
    }
    return true;
}

/* False if an old file is still in CHECKOUT_FOLDER. */
static bool restore_files(const struct plan *plan)
{
    const struct staging_repo *staging = plan->staging;
    bool is_whole = true;
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        bool was_moved = is_written(plan, i) && !has_file(staging, NEW, change->path);
        if (was_moved)
            (void)move(staging, HERE, NEW, change->path, ERR_IGNORED);
        if (was_moved || change->after.mode == GIT_FILEMODE_COMMIT)
            remove_empty_folders(staging, change->path);
    }
    for (size_t i = 0; i < plan->changes->count; i++) {
        const struct change *change = &plan->changes->items[i];
        if (has_file(staging, OLD, change->path) &&
            !move(staging, OLD, HERE, change->path, ERR_IGNORED))
            is_whole = false;
        if (change->before.mode == GIT_FILEMODE_COMMIT && !plan->skipped[i])
            fd_close(&(int){dir_make_beneath(staging->tree, change->path, 0777, ERR_IGNORED)});
    }
    return is_whole;
}

/* An editor that polls `git status` takes the lock again and again, for a moment each time. */
static bool take_lock(int git_folder, bool *is_taken, struct err *err)
{
    int64_t deadline = clock_ms() + LOCK_TIMEOUT_MS;
    for (;; clock_sleep_ms(LOCK_POLL_MS)) {
        OWNED_FD int lock = file_open_or_create(git_folder, LOCK, O_WRONLY | O_EXCL, 0666);
        *is_taken = lock >= 0;
        if (lock < 0 && errno != EEXIST)
            return err_sys(err, "cannot create " LOCK);
        if (lock >= 0 || !clock_left_ms(deadline))
            return true;
    }
}

/* The index comes before HEAD: a `git commit` that saw the new HEAD with the old index would undo
 * the merge. If we are killed before HEAD has moved, merging again finishes the job. */
static bool move_index_and_head(const struct plan *plan, const struct checkout *checkout,
                                int git_folder, struct err *err)
{
    struct stat old;
    OWNED_BUF struct buf before = BUF_CAPPED(INDEX_MAX);
    OWNED_BUF struct buf after = BUF_CAPPED(INDEX_MAX);
    bool had_index = fstatat(git_folder, "index", &old, AT_SYMLINK_NOFOLLOW) == 0;
    mode_t mode = had_index ? old.st_mode & 0666 : 0644;
    if (had_index && !file_read_beneath(git_folder, "index", &before, err))
        return false;
    if (!worktree_make_index(plan->staging, &plan->index, plan->changes, plan->skipped, &after,
                             err) ||
        !file_publish(git_folder, "index", &after, mode, err))
        return false;
    if (refs_update(plan->staging, "HEAD", &checkout->from, &checkout->to, checkout->why, err))
        return true;
    if (!had_index)
        (void)unlinkat(git_folder, "index", 0);
    else if (file_publish(git_folder, "index", &before, mode, ERR_IGNORED))
        (void)utimensat(git_folder, "index",
                        (struct timespec[]){plan->index.written, plan->index.written}, 0);
    return false;
}

static bool run_locked(struct staging_repo *staging, const struct checkout *checkout,
                       int git_folder, struct merge_blocker *blocker, struct err *err)
{
    CLEANUP(plan_free)
    struct plan plan = {staging, checkout->changes, blocker,
                        .cursor = DIR_CURSOR_IN(staging->tree)};
    git_oid head;
    if (!refs_read(staging, "HEAD", &head, err))
        return false;
    if (!oid_same(&head, &checkout->from)) {
        err_set(err, "HEAD moved meanwhile");
        return err_transient(err);
    }
    if (!worktree_read_index(staging, &plan.index, err) || !check_all(&plan, err))
        return false;
    if (blocker->why || checkout->only_checks)
        return true;
    if (!history_import(staging, &checkout->to, err))
        return false;
    bool has_new_files = write_new_files(&plan, err);
    bool ok = has_new_files && swap_files(&plan, err) &&
              move_index_and_head(&plan, checkout, git_folder, err);
    if (!ok && has_new_files && !restore_files(&plan))
        return err_hint(err, "Some files could not be put back from " OLD ". They had no "
                             "uncommitted changes, so merge again or `git restore` them.");
    (void)dir_remove_tree(staging->tree, CHECKOUT_FOLDER, ERR_IGNORED); /* or the next merge will */

    return ok;
}

bool checkout_run(struct staging_repo *staging, const struct checkout *checkout,
                  struct merge_blocker *blocker, struct err *err)
{
    bool is_locked;
    OWNED_FD int git_folder = dir_open(staging->git_folder, err);
    if (git_folder < 0 || !take_lock(git_folder, &is_locked, err))
        return false;
    if (!is_locked) {
        OWNED char *path = path_join(staging->git_folder, LOCK);
        merge_blocker_add(blocker, "dirty",
                          "another git command holds the index, or died and left its lock",
                          "Let it end or remove the lock, then merge again or run", path);
        return true;
    }
    bool ok = run_locked(staging, checkout, git_folder, blocker, err);
    (void)unlinkat(git_folder, LOCK, 0);
    return ok;
}
