#include "entrypoint/scratch/start.h"

#include "base/fs.h"
#include "protocol/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BRANCHES "refs/heads/"
#define ORIGIN "refs/remotes/origin/"

enum {
    ID_LENGTH = 40
};

void start_free(struct start *start)
{
    free(start->head);
    free(start->branch);
    free(start->tree);
    free(start->origin_head);
    buf_free(&start->added);
    strs_free(&start->restored);
    strs_free(&start->refs);
}

static char *line_or_empty(const char *const *words)
{
    struct err none;
    char *line = git_line(words, &none);
    return line ? line : str_dup("");
}

bool start_open(const struct frame *fill, struct start *start, struct err *err)
{
    OWNED_BUF struct buf entries = {0};
    OWNED_FD int tree = dir_make(PATH_INCOMING_TREE, 0755, err);
    OWNED_FD int objects = dir_make(PATH_INCOMING "/objects", 0755, err);
    OWNED_FD int refs = dir_make(PATH_INCOMING "/refs", 0755, err);
    if (tree < 0 || objects < 0 || refs < 0)
        return false;
    if (fchdir(tree) < 0)
        return err_sys(err, "cannot enter " PATH_INCOMING_TREE);
    setenv("GIT_DIR",
           field_count(fill, "is_worktree") ? PATH_INCOMING "/" GIT_WORKTREE : PATH_INCOMING, 1);
    setenv("GIT_WORK_TREE", PATH_INCOMING_TREE, 1);
    if (!file_read(PATH_INCOMING "/" GIT_ENTRIES, &entries, err))
        return false;
    if (!git_run(WORDS("update-index", "-z", "--index-info"), &entries, NULL, err))
        return false;
    start->head = line_or_empty(WORDS("rev-parse", "--verify", "-q", "HEAD"));
    start->branch = line_or_empty(WORDS("symbolic-ref", "-q", "HEAD"));
    if (!field_count(fill, "is_partial") || !*start->head ||
        git_run(WORDS("cat-file", "-e", "HEAD^{tree}"), NULL, NULL, err))
        return true;
    err_set(err, "this partial clone has not yet fetched any of HEAD's files");
    return err_hint(err, "Run `git checkout` in it first.");
}

static const char *skip_items(const struct buf *list, const char *item, int count)
{
    while (count-- && (item = list_next(list, item)))
        continue;
    return item;
}

/* Some rules match only a folder, so git has to find one there. */
static bool list_asked(const struct strs *paths, struct buf *list, struct err *err)
{
    OWNED_FD int top = dir_open(".", err);
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        bool is_folder = str_ends(path, "/");
        OWNED_FD int folder = is_folder ? dir_make_beneath(top, path, 0755, err) : -1;
        if (is_folder && folder < 0)
            return false;
        buf_addf(list, "./%.*s", (int)(strlen(path) - is_folder), path);
        buf_add_char(list, '\0');
    }
    return true;
}

bool start_answer(const struct frame *question, struct buf *reply, struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_BUF struct buf list = {0};
    OWNED_BUF struct buf rules = {0};
    OWNED_BUF struct buf filters = {0};
    OWNED_BUF struct buf answer = {0};
    field_all(question, "path", &paths);
    if (!list_asked(&paths, &list, err))
        return false;
    struct git ignore = {.words = WORDS("check-ignore", "--no-index", "-z", "-v", "-n", "--stdin"),
                         .env = WORDS("GIT_LITERAL_PATHSPECS"),
                         .input = &list};
    if (!git_call(&ignore, &rules, err) && WEXITSTATUS(ignore.status) != 1) /* 1: none is ignored */
        return false;
    if (!git_run(WORDS("check-attr", "-z", "--stdin", "filter"), &list, &filters, err))
        return false;
    /* Each path has a source, a line, a pattern and its name; and its name, "filter" and a value.
     */
    const char *pattern = NULL, *filter = NULL;
    for (size_t i = 0; i < paths.count; i++) {
        pattern = skip_items(&rules, pattern, i ? 4 : 3);
        filter = skip_items(&filters, filter, 3);
        if (!pattern || !filter)
            return err_set(err, "git inside did not answer for %s", paths.items[i]);
        bool is_filtered = !str_eq(filter, "unspecified") && !str_eq(filter, "unset");
        buf_add_char(&answer,
                     (char)(ANSWER_PLAIN | (*pattern && *pattern != '!' ? ANSWER_IGNORED : 0) |
                            (is_filtered ? ANSWER_FILTERED : 0)));
    }
    field_add(reply, "answer", buf_str(&answer));
    return true;
}

static char *write_tree(struct err *err)
{
    return git_line(WORDS("write-tree", "--missing-ok"), err);
}

/* The paths of `restore` go in as they were committed. */
static bool review_staged(const struct frame *fill, struct start *start, struct err *err)
{
    OWNED_STRS struct strs restore = {0};
    OWNED_BUF struct buf staged = {0};
    OWNED_BUF struct buf entries = {0};
    field_all(fill, "restore", &restore);
    if (!git_run(WORDS("diff-index", "--cached", "-z", "--ignore-submodules=none",
                       *start->head ? start->head : EMPTY_TREE),
                 NULL, &staged, err))
        return false;
    for (struct raw_change change = {0}; raw_next(&staged, &change);) {
        if (strs_has(&restore, change.path)) {
            index_info_add(&entries, change.old_mode, change.old_id, change.path);
            strs_add(&start->restored, change.path);
            continue;
        }
        start->is_dirty = true;
        if (change.status == 'A')
            list_add(&start->added, change.path);
    }
    return index_info_apply(&entries, err);
}

static const char *find_ref(const struct strs *lines, const char *prefix, const char *name)
{
    OWNED char *wanted = str_fmt(" %s%s ", prefix, name);
    for (size_t i = 0; i < lines->count; i++)
        if (str_starts(lines->items[i] + ID_LENGTH, wanted))
            return lines->items[i];
    return NULL;
}

/* Returns the id of its local branch, else of origin's, else NULL. */
static char *add_default_branch(const struct frame *fill, struct start *start)
{
    struct err broken; /* a ref that cannot be read is no reason to fail */
    OWNED_STRS struct strs lines = {0};
    (void)git_lines(
        WORDS("for-each-ref", "--format=%(objectname) %(refname) %(symref)", BRANCHES, ORIGIN),
        NULL, &lines, &broken);
    const char *named = find_ref(&lines, ORIGIN, "HEAD");
    named = named ? strrchr(named, ' ') + 1 : "";
    const char *names[] = {str_starts(named, ORIGIN) ? named + strlen(ORIGIN) : "",
                           field_text(fill, "default_branch"), "main", "master"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *remote = find_ref(&lines, ORIGIN, names[i]);
        const char *local = find_ref(&lines, BRANCHES, names[i]);
        if (!local && !remote)
            continue;
        OWNED char *branch = str_fmt(BRANCHES "%s", names[i]);
        if (!str_eq(branch, start->branch))
            strs_addf(&start->refs, "%.*s %s", ID_LENGTH, local ? local : remote, branch);
        if (remote) {
            strs_addf(&start->refs, "%.*s " ORIGIN "%s", ID_LENGTH, remote, names[i]);
            start->origin_head = str_fmt(ORIGIN "%s", names[i]);
        }
        return str_ndup(local ? local : remote, ID_LENGTH);
    }
    return NULL;
}

/* A tag on another branch would bring that branch's history along. */
static void choose_refs(const struct frame *fill, struct start *start)
{
    struct err broken;
    OWNED char *other = add_default_branch(fill, start);
    OWNED char *in_head = str_fmt("--merged=%s", start->head);
    OWNED char *in_other = other ? str_fmt("--merged=%s", other) : NULL;
    if (*start->head)
        (void)git_lines(WORDS("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags",
                              in_head, in_other),
                        NULL, &start->refs, &broken);
}

bool start_finish(const struct frame *fill, const struct buf *changed, struct start *start,
                  struct err *err)
{
    if (!review_staged(fill, start, err) || !index_update("--add --replace", changed, err))
        return false;
    start->is_dirty = start->is_dirty || changed->len;
    start->tree = write_tree(err);
    if (!start->tree)
        return false;
    choose_refs(fill, start);
    unsetenv("GIT_DIR");
    unsetenv("GIT_WORK_TREE");
    return chdir(PATH_PROJECT) == 0 || err_sys(err, "cannot enter " PATH_PROJECT);
}
