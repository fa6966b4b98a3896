#include "scratch/checkout_plan.h"

#include "base/clock.h"
#include "base/path.h"
#include "os/backoff.h"
#include "scratch/history.h"
#include "scratch/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define LOCK "index.lock"

enum {
    LOCK_TIMEOUT_MS = 10000,
    LOCK_POLL_MS = 2,
    INDEX_MAX = 1 << 30
};

static void plan_free(struct checkout_plan *plan)
{
    repo_index_free(&plan->index);
    git_repository_release(&plan->view);
    free(plan->entries);
}

/* An editor that polls `git status` takes the lock again and again, for a moment each time. */
static bool take_lock(int git_folder, bool *is_taken, struct err *err)
{
    int64_t deadline = clock_ms() + LOCK_TIMEOUT_MS;
    for (;; clock_sleep_ms(LOCK_POLL_MS)) {
        OWNED_FD int lock = openat(git_folder, LOCK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        *is_taken = lock >= 0;
        if (lock < 0 && errno != EEXIST)
            return err_sys(err, "cannot create " LOCK);
        if (lock >= 0 || !clock_left_ms(deadline))
            return true;
    }
}

static git_index_entry entry_from(const struct repo_index_entry *file)
{
    git_index_entry entry = {
        .ctime = {(int32_t)file->changed, file->changed_ns},
        .mtime = {(int32_t)file->modified, file->modified_ns},
        .dev = file->device,
        .ino = file->inode,
        .mode = file->mode,
        .uid = file->uid,
        .gid = file->gid,
        .file_size = file->size,
        .id = worktree_staged(file).id,
        .path = file->path,
    };
    if (file->is_assumed_unchanged)
        entry.flags |= GIT_INDEX_ENTRY_VALID;
    if (file->is_skipped)
        entry.flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
    if (file->is_intent_to_add)
        entry.flags_extended |= GIT_INDEX_ENTRY_INTENT_TO_ADD;
    if (entry.flags_extended)
        entry.flags |= GIT_INDEX_ENTRY_EXTENDED;
    return entry;
}

/* The new index is younger than a file that changed just as the old one was written, so git would
 * no longer look at that file's content. A size of 0 makes it. */
static git_index_entry kept_entry(const struct checkout_plan *plan, struct dir_cursor *cursor,
                                  const struct repo_index_entry *file)
{
    struct err unread;
    struct stat info;
    git_index_entry entry = entry_from(file);
    if (file->modified >= (uint32_t)plan->index.written.tv_sec &&
        dir_cursor_stat(cursor, file->path, &info, &unread) &&
        !worktree_is_unchanged(plan->staging, &plan->index, file, &info))
        entry.file_size = 0;
    return entry;
}

static git_index_entry new_entry(const struct checkout_plan *plan, struct dir_cursor *cursor,
                                 size_t at)
{
    const struct change *change = &plan->changes->items[at];
    const struct repo_index_entry *old = repo_index_find(&plan->index, change->path);
    struct err unread;
    struct stat info = {0};
    (void)dir_cursor_stat(cursor, change->path, &info, &unread);
    git_index_entry entry = entry_from(&(struct repo_index_entry){
        .path = change->path,
        .mode = change->after.mode,
        .changed = (uint32_t)info.st_ctime,
        .changed_ns = (uint32_t)PLATFORM_CHANGED(&info).tv_nsec,
        .modified = (uint32_t)info.st_mtime,
        .modified_ns = (uint32_t)PLATFORM_MODIFIED(&info).tv_nsec,
        .device = (uint32_t)info.st_dev,
        .inode = (uint32_t)info.st_ino,
        .uid = info.st_uid,
        .gid = info.st_gid,
        .size = (uint32_t)info.st_size,
        .is_skipped = plan->entries[at].is_skipped || (old && old->is_skipped),
    });
    entry.id = change->after.id;
    return entry;
}

/* A whole index, with no extension. git splits it or makes it sparse again as it is configured. */
static bool make_index(const struct checkout_plan *plan, struct buf *bytes, struct err *err)
{
    OWNED char *path = path_join(plan->staging->folder, "next-index");
    OWNED char *stale = str_fmt("%s.lock", path);
    OWNED_GIT(git_index) *index = NULL;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(plan->staging->tree);
    (void)unlink(path);
    (void)unlink(stale);
    int result = git2.git_index_open(&index, path);
    if (result == 0 && plan->index.version)
        result = git2.git_index_set_version(index, plan->index.version);
    for (size_t i = 0; result == 0 && i < plan->index.count; i++) {
        if (changes_at(plan->changes, plan->index.items[i].path))
            continue;
        git_index_entry entry = kept_entry(plan, &cursor, &plan->index.items[i]);
        result = git2.git_index_add(index, &entry);
    }
    for (size_t i = 0; result == 0 && i < plan->changes->count; i++) {
        git_index_entry entry = new_entry(plan, &cursor, i);
        if (entry.mode)
            result = git2.git_index_add(index, &entry);
    }
    if (!git_ok(result < 0 ? result : git2.git_index_write(index), err, "writing the index"))
        return false;
    bool ok = file_read(path, bytes, err);
    (void)unlink(path);
    return ok;
}

/* The index comes before HEAD: a `git commit` that saw the new HEAD with the old index would undo
 * the merge. If we are killed before HEAD has moved, merging again finishes the job. */
static bool move_index_and_head(const struct checkout_plan *plan, const struct checkout *checkout,
                                int git_folder, struct err *err)
{
    struct err ignored;
    struct stat old;
    OWNED_BUF struct buf before = BUF_CAPPED(INDEX_MAX);
    OWNED_BUF struct buf after = BUF_CAPPED(INDEX_MAX);
    bool had_index = fstatat(git_folder, "index", &old, AT_SYMLINK_NOFOLLOW) == 0;
    mode_t mode = had_index ? old.st_mode & 0666 : 0644;
    if (had_index && !file_read_beneath(git_folder, "index", &before, err))
        return false;
    if (!make_index(plan, &after, err) || !file_publish(git_folder, "index", &after, mode, err))
        return false;
    if (refs_update(plan->staging, "HEAD", &checkout->from, &checkout->to, checkout->why, err))
        return true;
    if (!had_index)
        (void)unlinkat(git_folder, "index", 0);
    else if (file_publish(git_folder, "index", &before, mode, &ignored))
        (void)utimensat(git_folder, "index",
                        (struct timespec[]){plan->index.written, plan->index.written}, 0);
    return false;
}

static bool run_locked(struct staging_repo *staging, const struct checkout *checkout,
                       int git_folder, struct merge_blocker *blocker, struct err *err)
{
    CLEANUP(plan_free)
    struct checkout_plan plan = {.staging = staging, .changes = checkout->changes};
    git_oid head;
    if (!refs_read(staging, "HEAD", &head, err))
        return false;
    if (!oid_same(&head, &checkout->from)) {
        err_set(err, "HEAD moved meanwhile");
        return backoff_mark_retryable(err);
    }
    if (!worktree_read_index(staging, &plan.index, err) || !checkout_check(&plan, blocker, err))
        return false;
    if (blocker->why)
        return true;
    if (!history_import(staging, &checkout->to, err) || !checkout_write_files(&plan, err))
        return false;
    bool ok = move_index_and_head(&plan, checkout, git_folder, err);
    (ok ? checkout_keep_files : checkout_undo_files)(&plan);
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
