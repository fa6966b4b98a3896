#include "entrypoint/scratch/snapshot.h"

#include "base/fs.h"
#include "entrypoint/scratch/clone.h"
#include "protocol/scratch.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
#define NO_ID "0000000000000000000000000000000000000000"
#define SUBMODULE "160000"

enum {
    NESTING_MAX = 8,
    GIT_FILE_MAX = 8192
};

struct scan {
    struct snapshot *snapshot;
    struct buf to_add, to_remove; /* paths, and entries for the index */
    struct strs passed_over;      /* untracked paths that need no further word */
    struct size_check sizes;
    bool has_submodules;
};

static void scan_free(struct scan *scan)
{
    buf_free(&scan->to_add);
    buf_free(&scan->to_remove);
    strs_free(&scan->passed_over);
}

void size_check_add(struct size_check *check, const char *name, int64_t size)
{
    check->total += size;
    if (size <= check->largest)
        return;
    check->largest = size;
    (void)snprintf(check->name, sizeof check->name, "%s", name);
}

bool size_check_passes(const struct size_check *check, struct err *err)
{
    const struct snapshot *limits = check->limits;
    if (check->largest <= limits->file_max && check->total <= limits->bytes_max)
        return true;
    err_refuse(err,
               "work that passes the limit of %d MiB in a file or %d MiB in all: the largest file "
               "is %s, with %lld MiB",
               (int)(limits->file_max >> 20), (int)(limits->bytes_max >> 20), check->name,
               (long long)(check->largest >> 20));
    return err_hint(err, "Inside, remove it, also from the commits that have it, or have git "
                         "ignore it.");
}

/* git passes over a folder that it may not read, with no more than a line on stderr. */
static bool list_files(struct scan *scan, const char *const *words, struct buf *list,
                       struct err *err)
{
    OWNED_BUF struct buf warnings = {0};
    OWNED_STRS struct strs lines = {0};
    if (!git_call(&(struct git){.words = words, .warnings = &warnings}, list, err))
        return false;
    strs_split(&lines, buf_str(&warnings), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        OWNED char *text = str_fmt("files that git cannot read (%.300s)",
                                   str_starts(line, "warning: ") ? strchr(line, ' ') + 1 : line);
        if (strstr(line, "Permission denied") || strstr(line, "could not open directory"))
            if (!strs_has(&scan->snapshot->unsaved, text))
                strs_add(&scan->snapshot->unsaved, text);
    }
    return true;
}

/* git does not look into the folder of a submodule that was never fetched. */
static bool has_unseen_files(const char *submodule)
{
    struct err ignored;
    OWNED_FD int folder = dir_open(submodule, &ignored);
    OWNED_STRS struct strs names = {0};
    return folder >= 0 && !file_exists(folder, ".git") && dir_list(folder, &names, &ignored) &&
           names.count;
}

/* Beyond the commit that the clone names, and those of the submodule's remotes. */
static bool has_own_commits(const char *submodule, const char *commit)
{
    struct err unread;
    OWNED char *dot_git = str_fmt("%s/.git", submodule);
    if (!file_exists(AT_FDCWD, dot_git))
        return false;
    OWNED char *own = git_line_in(submodule,
                                  WORDS("rev-list", "-1", "--ignore-missing", "--branches",
                                        "--reflog", "--not", "--remotes", "--tags", commit),
                                  &unread);
    return !own || *own;
}

/* Clears the flags that hide a file's changes. A skipped file that is absent was not deleted. */
static bool review_index(struct scan *scan, struct err *err)
{
    OWNED_BUF struct buf entries = {0};
    OWNED_BUF struct buf assumed = {0};
    OWNED_BUF struct buf skipped = {0};
    if (!git_run(WORDS("ls-files", "-z", "-v", "--stage"), NULL, &entries, err))
        return false;
    for (const char *entry = NULL; (entry = list_next(&entries, entry));) {
        const char *path = strchr(entry, '\t') + 1; /* after "TAG MODE ID STAGE" */
        scan->snapshot->has_conflicts |= path[-2] != '0';
        if (islower((unsigned char)*entry))
            list_add(&assumed, path);
        if (toupper((unsigned char)*entry) == 'S' && file_exists(AT_FDCWD, path))
            list_add(&skipped, path);
        if (!str_starts(entry + 2, SUBMODULE))
            continue;
        scan->has_submodules = true;
        OWNED char *commit = str_ndup(entry + strlen("H " SUBMODULE " "), strlen(NO_ID));
        if (has_unseen_files(path))
            strs_addf(&scan->snapshot->unsaved, "files in the submodule %.200s", path);
        else if (has_own_commits(path, commit))
            strs_addf(&scan->snapshot->unsaved, "commits in the submodule %.200s", path);
    }
    return index_update("--no-assume-unchanged", &assumed, err) &&
           index_update("--no-skip-worktree", &skipped, err);
}

static bool is_linked_worktree(const char *folder)
{
    struct err ignored;
    OWNED char *path = str_fmt("%s.git", folder);
    OWNED_BUF struct buf content = BUF_CAPPED(GIT_FILE_MAX);
    return file_read(path, &content, &ignored) && strstr(buf_str(&content), "/.git/worktrees/");
}

void snapshot_check_worktree(struct snapshot *snapshot, const char *path)
{
    struct err unread;
    OWNED char *text = str_fmt("changes in the worktree %.200s", path);
    if (strs_has(&snapshot->unsaved, text))
        return;
    OWNED char *change = git_line_in(path, WORDS("status", "--porcelain", "-unormal"), &unread);
    if (!change || *change)
        strs_add(&snapshot->unsaved, text);
}

/* git takes a new repository inside the clone, as `cargo new` makes, for a submodule and leaves its
 * files out. Once the index has a file in it, even one that is not there, it is a plain folder. */
static void open_repository(struct scan *scan, const char *folder, struct buf *entries)
{
    struct err unread;
    OWNED char *absent = str_fmt("%s.sandbox-absent", folder);
    OWNED char *commit =
        git_line_in(folder, WORDS("rev-list", "-1", "--all", "--not", "--remotes"), &unread);
    index_info_add(entries, "100644", EMPTY_BLOB, absent);
    if (!commit || *commit)
        strs_addf(&scan->snapshot->unsaved, "the commits of the repository %.200s", folder);
}

static void add_file(struct scan *scan, const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0 || (S_ISREG(info.st_mode) && access(path, R_OK) < 0)) {
        strs_addf(&scan->snapshot->unsaved, "the file %.300s, which cannot be read", path);
        strs_add(&scan->passed_over, path);
        return;
    }
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode) && !S_ISDIR(info.st_mode))
        return;
    size_check_add(&scan->sizes, path, info.st_size);
    list_add(&scan->to_add, path);
}

/* Linked worktrees are not the clone's files. */
static bool find_untracked(struct scan *scan, struct err *err)
{
    for (int depth = 0;; depth++) {
        OWNED_BUF struct buf others = {0};
        OWNED_BUF struct buf entries = {0};
        if (!list_files(scan, WORDS("ls-files", "-z", "-o", "--exclude-standard"), &others, err))
            return false;
        for (const char *path = NULL; (path = list_next(&others, path));) {
            if (!str_ends(path, "/") || is_linked_worktree(path))
                continue;
            strs_add(&scan->passed_over, path);
            if (depth < NESTING_MAX)
                open_repository(scan, path, &entries);
            else
                strs_addf(&scan->snapshot->unsaved, "the repository %.200s", path);
        }
        if (!index_info_apply(&entries, err))
            return false;
        if (entries.len)
            continue;
        for (const char *path = NULL; (path = list_next(&others, path));)
            if (!str_ends(path, "/"))
                add_file(scan, path);
        return true;
    }
}

/* A file that was committed with CRLF against its attributes looks changed to git for ever. If its
 * bytes are the blob's, nobody changed it. */
static bool add_unless_identical(struct scan *scan, const struct strs *paths,
                                 const struct strs *ids, struct err *err)
{
    OWNED_BUF struct buf input = {0};
    OWNED_STRS struct strs found = {0};
    for (size_t i = 0; i < paths->count; i++)
        buf_addf(&input, "./%s\n", paths->items[i]);
    if (paths->count &&
        !git_lines(WORDS("hash-object", "--no-filters", "--stdin-paths"), &input, &found, err))
        return false;
    for (size_t i = 0; i < paths->count; i++)
        if (i >= found.count || !str_eq(found.items[i], ids->items[i]))
            add_file(scan, paths->items[i]);
    return true;
}

static bool may_be_identical(const struct scan *scan, const struct raw_change *change)
{
    struct stat info;
    if (change->status != 'M' || !str_eq(change->mode, change->old_mode))
        return false;
    if (strpbrk(change->path, "\r\n") || lstat(change->path, &info) < 0)
        return false;
    return S_ISREG(info.st_mode) && info.st_size <= scan->snapshot->file_max &&
           access(change->path, R_OK) == 0;
}

static bool find_changed(struct scan *scan, struct err *err)
{
    OWNED_BUF struct buf raw = {0};
    OWNED_STRS struct strs paths = {0};
    OWNED_STRS struct strs ids = {0};
    if (!list_files(scan, WORDS("diff-files", "-z", "-0", "--ignore-submodules=dirty"), &raw, err))
        return false;
    for (struct raw_change change = {0}; raw_next(&raw, &change);) {
        scan->has_submodules |= str_eq(change.mode, SUBMODULE);
        if (change.status == 'D' || (change.status == 'U' && str_eq(change.mode, "000000"))) {
            index_info_add(&scan->to_remove, "0", NO_ID, change.path);
        } else if (may_be_identical(scan, &change)) {
            strs_add(&paths, change.path);
            strs_add(&ids, change.old_id);
        } else {
            add_file(scan, change.path);
        }
    }
    return add_unless_identical(scan, &paths, &ids, err);
}

/* An untracked file that came in was not deleted if it is ignored by now. */
static bool find_newly_ignored(struct scan *scan, struct err *err)
{
    const struct snapshot *snapshot = scan->snapshot;
    OWNED_BUF struct buf host_changes = {0};
    OWNED_BUF struct buf ignored = {0};
    if (!git_run(WORDS("diff-tree", "-r", "-z", "--diff-filter=A",
                       *snapshot->base ? snapshot->base : EMPTY_TREE, snapshot->start),
                 NULL, &host_changes, err))
        return false;
    if (host_changes.len &&
        !git_run(WORDS("ls-files", "-z", "-o", "-i", "--exclude-standard"), NULL, &ignored, err))
        return false;
    const char *other = list_next(&ignored, NULL);
    OWNED_BUF struct buf submodules = {0};
    for (struct raw_change change = {0}; raw_next(&host_changes, &change);) {
        while (other && strcmp(other, change.path) < 0) /* both lists are sorted */
            other = list_next(&ignored, other);
        if (str_eq(other, change.path))
            add_file(scan, change.path);
        else if (str_eq(change.mode, SUBMODULE) && access(change.path, F_OK) == 0)
            index_info_add(&submodules, change.mode, change.id, change.path);
    }
    return index_info_apply(&submodules, err);
}

/* Every file is in the index by now, unless a rule that shows in no patch hides it, as in
 * .git/info/exclude or core.excludesFile, or git will not store its name. */
static bool name_left_out(struct scan *scan, struct err *err)
{
    bool has_rules = file_exists(AT_FDCWD, PATH_KEPT_EXCLUDE);
    OWNED_BUF struct buf others = {0};
    if (!git_run(WORDS("ls-files", "-z", "-o", "--exclude-per-directory=.gitignore",
                       has_rules ? "--exclude-from=" PATH_KEPT_EXCLUDE : NULL),
                 NULL, &others, err))
        return false;
    for (const char *other = NULL; (other = list_next(&others, other));) {
        OWNED char *folder = str_fmt(PATH_PROJECT "/%.*s", (int)strlen(other) - 1, other);
        if (is_linked_worktree(other)) /* git does not list one that was moved or copied */
            snapshot_check_worktree(scan->snapshot, folder);
        else if (!strs_has(&scan->passed_over, other))
            strs_addf(&scan->snapshot->unsaved,
                      "%.300s, which git leaves out although no .gitignore says so", other);
    }
    return true;
}

static bool name_changed_submodules(struct snapshot *snapshot, struct err *err)
{
    OWNED_BUF struct buf raw = {0};
    if (!git_run(WORDS("diff-index", "-z", "--ignore-submodules=none", snapshot->start), NULL, &raw,
                 err))
        return false;
    for (struct raw_change change = {0}; raw_next(&raw, &change);)
        if (str_eq(change.mode, SUBMODULE))
            strs_addf(&snapshot->unsaved, "changes in the submodule %.200s", change.path);
    return true;
}

bool snapshot_take(struct snapshot *snapshot, struct err *err)
{
    CLEANUP(scan_free) struct scan scan = {.snapshot = snapshot, .sizes = {.limits = snapshot}};
    if (!review_index(&scan, err) || !find_untracked(&scan, err) || !find_changed(&scan, err))
        return false;
    if (!find_newly_ignored(&scan, err) || !size_check_passes(&scan.sizes, err))
        return false;
    if (!index_info_apply(&scan.to_remove, err) ||
        !index_update("--add --remove --replace", &scan.to_add, err))
        return false;
    snapshot->tree = git_line(WORDS("write-tree", "--missing-ok"), err);
    if (!snapshot->tree || !name_left_out(&scan, err))
        return false;
    return !scan.has_submodules || name_changed_submodules(snapshot, err);
}
