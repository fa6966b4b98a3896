#include "entrypoint/scratch/snapshot.h"

#include "base/fs.h"
#include "wire/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
#define EMPTY_TREE "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

enum {
    NESTING_MAX = 8,
    GIT_FILE_MAX = 8192
};

static const char *next_item(const struct buf *list, const char *item)
{
    const char *next = item ? item + strlen(item) + 1 : buf_str(list);
    return next < buf_str(list) + list->len ? next : NULL;
}

/* As `update-index -z --index-info` reads it. */
static void add_entry(struct buf *entries, const char *mode, const char *id, const char *path)
{
    buf_addf(entries, "%s %s\t%s", mode, id, path);
    buf_add_char(entries, '\0');
}

static bool is_linked_worktree(const char *folder)
{
    struct err ignored;
    OWNED char *path = str_fmt("%s.git", folder);
    OWNED_BUF struct buf content = BUF_CAPPED(GIT_FILE_MAX);
    return file_read(path, &content, &ignored) && strstr(buf_str(&content), "/.git/worktrees/");
}

/* git takes a new repository inside the clone, as `cargo new` makes, for a submodule and leaves its
 * files out. Once the index has a file in it, even one that is not there, it is a plain folder.
 * Linked worktrees are not the clone's files: they are listed instead, each ended by a NUL. */
static bool open_up_repositories(struct buf *worktrees, struct err *err)
{
    for (int depth = 0; depth < NESTING_MAX; depth++) {
        OWNED_BUF struct buf others = {0};
        OWNED_BUF struct buf entries = {0};
        if (!git_run(WORDS("ls-files", "-z", "-o", "--exclude-standard"), NULL, &others, err))
            return false;
        for (const char *path = NULL; (path = next_item(&others, path));) {
            if (!str_ends(path, "/"))
                continue;
            OWNED char *absent = str_fmt("%s.sandbox-absent", path);
            if (is_linked_worktree(path)) {
                buf_add_bytes(worktrees, path, strlen(path) - 1);
                buf_add_char(worktrees, '\0');
            } else {
                add_entry(&entries, "100644", EMPTY_BLOB, absent);
            }
        }
        if (!entries.len)
            break;
        if (!git_run(WORDS("update-index", "-z", "--index-info"), &entries, NULL, err))
            return false;
    }
    return true;
}

/* An untracked file that came in, and that git has been told to ignore since, was not deleted. */
static bool keep_newly_ignored(const char *base, const char *start, struct err *err)
{
    OWNED_BUF struct buf lent = {0};
    OWNED_BUF struct buf ignored = {0};
    OWNED_BUF struct buf entries = {0};
    if (!git_run(
            WORDS("diff-tree", "-r", "-z", "--diff-filter=A", *base ? base : EMPTY_TREE, start),
            NULL, &lent, err) ||
        (lent.len &&
         !git_run(WORDS("ls-files", "-z", "-o", "-i", "--exclude-standard"), NULL, &ignored, err)))
        return false;
    const char *other = next_item(&ignored, NULL);
    for (const char *line = NULL, *path;
         (line = next_item(&lent, line)) && (path = next_item(&lent, line)); line = path) {
        char mode[7], id[41];
        while (other && strcmp(other, path) < 0) /* both lists are sorted */
            other = next_item(&ignored, other);
        if (other && str_eq(other, path) && sscanf(line, "%*s %6s %*s %40s", mode, id) == 2)
            add_entry(&entries, mode, id, path);
    }
    return !entries.len ||
           git_run(WORDS("update-index", "-z", "--index-info"), &entries, NULL, err);
}

char *snapshot_take(const char *base, const char *start, struct strs *aside, struct err *err)
{
    OWNED_BUF struct buf worktrees = {0};
    const char *index = getenv("GIT_INDEX_FILE");
    if ((index && access(index, F_OK) < 0 &&
         !git_run(WORDS("read-tree", start), NULL, NULL, err)) ||
        !open_up_repositories(&worktrees, err))
        return NULL;
    if (!git_run(WORDS("add", "-A", "--ignore-errors"), NULL, NULL, err))
        strs_addf(aside, "files that could not be added (%.300s)", err->text);
    if ((worktrees.len && !git_run(WORDS("update-index", "-z", "--force-remove", "--stdin"),
                                   &worktrees, NULL, err)) ||
        !keep_newly_ignored(base, start, err))
        return NULL;
    return git_line(WORDS("write-tree"), err);
}

static void look_at_branches(const char *base, const char *head, struct strs *aside)
{
    struct err ignored;
    OWNED char *past_head = str_fmt("--no-merged=%s", *head ? head : base);
    OWNED char *past_base = str_fmt("--no-merged=%s", *base ? base : head);
    OWNED_BUF struct buf output = {0};
    OWNED_STRS struct strs names = {0};
    (void)git_run(WORDS("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/stash",
                        *base || *head ? past_base : NULL, past_head),
                  NULL, &output, &ignored);
    strs_split(&names, buf_str(&output), "\n");
    for (size_t i = 0; i < names.count; i++)
        if (str_eq(names.items[i], "stash"))
            strs_add(aside, "a stash");
        else
            strs_addf(aside, "commits on the branch %.200s", names.items[i]);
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

static void look_at_submodules(const char *start, struct strs *aside)
{
    struct err ignored;
    OWNED_BUF struct buf entries = {0};
    OWNED_BUF struct buf output = {0};
    bool has_any = false;
    (void)git_run(WORDS("ls-files", "-z", "--stage"), NULL, &entries, &ignored);
    for (const char *entry = NULL; (entry = next_item(&entries, entry));) {
        const char *tab = str_starts(entry, "160000 ") ? strchr(entry, '\t') : NULL;
        has_any = has_any || tab;
        if (tab && has_unseen_files(tab + 1))
            strs_addf(aside, "files in the submodule %.200s", tab + 1);
    }
    if (!has_any)
        return;
    (void)git_run(WORDS("diff-index", "-z", "--raw", "--ignore-submodules=none", start), NULL,
                  &output, &ignored);
    for (const char *line = NULL, *path;
         (line = next_item(&output, line)) && (path = next_item(&output, line)); line = path)
        if (strstr(line, " 160000 "))
            strs_addf(aside, "changes in the submodule %.200s", path);
}

static void look_at_worktrees(const char *head, struct strs *aside)
{
    struct err ignored;
    OWNED_BUF struct buf output = {0};
    OWNED_STRS struct strs lines = {0};
    (void)git_run(WORDS("worktree", "list", "--porcelain"), NULL, &output, &ignored);
    strs_split(&lines, buf_str(&output), "\n");
    unsetenv("GIT_DIR");
    unsetenv("GIT_WORK_TREE");
    unsetenv("GIT_INDEX_FILE");
    for (size_t i = 1; i < lines.count; i++) {
        if (!str_starts(lines.items[i], "worktree "))
            continue;
        const char *path = lines.items[i] + strlen("worktree ");
        OWNED char *change = git_line(WORDS("-C", path, "status", "--porcelain"), &ignored);
        OWNED char *commit = git_line(
            WORDS("-C", path, "rev-list", "-1", "HEAD", "--not", "--branches", head), &ignored);
        if ((change && *change) || (commit && *commit))
            strs_addf(aside, "changes in the worktree %.200s", path);
    }
}

void snapshot_look_aside(const char *base, const char *head, const char *start, struct strs *aside)
{
    look_at_branches(base, head, aside);
    look_at_submodules(start, aside);
    if (access(".git/worktrees", F_OK) == 0)
        look_at_worktrees(head, aside);
}
