#include "entrypoint/scratch/snapshot.h"

#include "base/fs.h"
#include "wire/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

enum {
    NESTING_MAX = 8
};

static const char *next_item(const struct buf *list, const char *item)
{
    const char *next = item ? item + strlen(item) + 1 : buf_str(list);
    return next < buf_str(list) + list->len ? next : NULL;
}

/* git takes a new repository inside the clone, as `cargo new` makes, for a submodule and leaves its
 * files out. Once the index has a file in it, even one that is not there, it is a plain folder. */
static bool open_up_repositories(struct err *err)
{
    for (int depth = 0; depth < NESTING_MAX; depth++) {
        OWNED_BUF struct buf others = {0};
        OWNED_BUF struct buf entries = {0};
        if (!git_run(WORDS("ls-files", "-z", "-o", "--exclude-standard"), NULL, &others, err))
            return false;
        for (const char *path = NULL; (path = next_item(&others, path));) {
            if (!str_ends(path, "/"))
                continue;
            buf_addf(&entries, "100644 " EMPTY_BLOB "\t%s.sandbox-absent", path);
            buf_add_char(&entries, '\0');
        }
        if (!entries.len)
            break;
        if (!git_run(WORDS("update-index", "-z", "--index-info"), &entries, NULL, err))
            return false;
    }
    return true;
}

char *snapshot_take(const char *start, struct strs *aside, struct err *err)
{
    const char *index = getenv("GIT_INDEX_FILE");
    if ((index && access(index, F_OK) < 0 &&
         !git_run(WORDS("read-tree", start), NULL, NULL, err)) ||
        !open_up_repositories(err))
        return NULL;
    if (!git_run(WORDS("add", "-A", "--ignore-errors"), NULL, NULL, err))
        strs_addf(aside, "files that could not be added (%.300s)", err->text);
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
