/* SCRATCH_COLLECT: makes a tree of the clone's files, and sends the objects that are new. */
#include "entrypoint/scratch/scratch.h"

#include "entrypoint/mounts/mounts.h"
#include "entrypoint/scratch/clone_state.h"
#include "protocol/paths.h"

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
    GIT_FILE_MAX = 8192,
    HOST_TIMEOUT_MS = 10 * 60 * 1000,
    LIST_MAX = 50,
};

/* Adds up sizes, and refuses by name what passes the limits. */
struct size_check {
    const struct clone_state *limits;
    int64_t total, largest;
    char name[512]; /* of the largest */
};

struct scan {
    struct clone_state *state;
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

static void size_check_add(struct size_check *check, const char *name, int64_t size)
{
    check->total += size;
    if (size <= check->largest)
        return;
    check->largest = size;
    (void)snprintf(check->name, sizeof check->name, "%s", name);
}

static bool size_check_passes(const struct size_check *check, struct err *err)
{
    const struct clone_state *limits = check->limits;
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
            if (!strs_has(&scan->state->unsaved, text))
                strs_add(&scan->state->unsaved, text);
    }
    return true;
}

/* git does not look into the folder of a submodule that was never fetched. */
static bool has_unseen_files(const char *submodule)
{
    OWNED_FD int folder = dir_open(submodule, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    return folder >= 0 && !file_exists(folder, ".git") && dir_list(folder, &names, ERR_IGNORED) &&
           names.count;
}

/* Beyond the commit that the clone names, and those of the submodule's remotes. */
static bool has_own_commits(const char *submodule, const char *commit)
{
    OWNED char *dot_git = str_fmt("%s/.git", submodule);
    if (!file_exists(AT_FDCWD, dot_git))
        return false;
    OWNED char *own = git_line_in(submodule,
                                  WORDS("rev-list", "-1", "--ignore-missing", "--branches",
                                        "--reflog", "--not", "--remotes", "--tags", commit),
                                  ERR_IGNORED);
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
        scan->state->has_conflicts |= path[-2] != '0';
        if (islower((unsigned char)*entry))
            list_add(&assumed, path);
        if (toupper((unsigned char)*entry) == 'S' && file_exists(AT_FDCWD, path))
            list_add(&skipped, path);
        if (!str_starts(entry + 2, SUBMODULE))
            continue;
        scan->has_submodules = true;
        OWNED char *commit = str_ndup(entry + strlen("H " SUBMODULE " "), strlen(NO_ID));
        if (has_unseen_files(path))
            strs_addf(&scan->state->unsaved, "files in the submodule %.200s", path);
        else if (has_own_commits(path, commit))
            strs_addf(&scan->state->unsaved, "commits in the submodule %.200s", path);
    }
    return index_update("--no-assume-unchanged", &assumed, err) &&
           index_update("--no-skip-worktree", &skipped, err);
}

static bool is_linked_worktree(const char *folder)
{
    OWNED char *path = str_fmt("%s.git", folder);
    OWNED_BUF struct buf content = BUF_CAPPED(GIT_FILE_MAX);
    return file_read(path, &content, ERR_IGNORED) && strstr(buf_str(&content), "/.git/worktrees/");
}

void clone_state_check_worktree(struct clone_state *state, const char *path)
{
    OWNED char *text = str_fmt("changes in the worktree %.200s", path);
    if (strs_has(&state->unsaved, text))
        return;
    OWNED char *change = git_line_in(path, WORDS("status", "--porcelain", "-unormal"), ERR_IGNORED);
    if (!change || *change)
        strs_add(&state->unsaved, text);
}

/* git takes a new repository inside the clone, as `cargo new` makes, for a submodule and leaves its
 * files out. Once the index has a file in it, even one that is not there, it is a plain folder. */
static void add_nested_repository(struct scan *scan, const char *folder, struct buf *entries)
{
    OWNED char *absent = str_fmt("%s.sandbox-absent", folder);
    OWNED char *commit =
        git_line_in(folder, WORDS("rev-list", "-1", "--all", "--not", "--remotes"), ERR_IGNORED);
    index_info_add(entries, "100644", EMPTY_BLOB, absent);
    if (!commit || *commit)
        strs_addf(&scan->state->unsaved, "the commits of the repository %.200s", folder);
}

static void add_file(struct scan *scan, const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0 || (S_ISREG(info.st_mode) && access(path, R_OK) < 0)) {
        strs_addf(&scan->state->unsaved, "the file %.300s, which cannot be read", path);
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
                add_nested_repository(scan, path, &entries);
            else
                strs_addf(&scan->state->unsaved, "the repository %.200s", path);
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
    return S_ISREG(info.st_mode) && info.st_size <= scan->state->file_max &&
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
    const struct clone_state *state = scan->state;
    OWNED_BUF struct buf host_changes = {0};
    OWNED_BUF struct buf ignored = {0};
    if (!git_run(WORDS("diff-tree", "-r", "-z", "--diff-filter=A",
                       *state->base ? state->base : EMPTY_TREE, state->start),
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
            clone_state_check_worktree(scan->state, folder);
        else if (!strs_has(&scan->passed_over, other))
            strs_addf(&scan->state->unsaved,
                      "%.300s, which git leaves out although no .gitignore says so", other);
    }
    return true;
}

static bool name_changed_submodules(struct clone_state *state, struct err *err)
{
    OWNED_BUF struct buf raw = {0};
    if (!git_run(WORDS("diff-index", "-z", "--ignore-submodules=none", state->start), NULL, &raw,
                 err))
        return false;
    for (struct raw_change change = {0}; raw_next(&raw, &change);)
        if (str_eq(change.mode, SUBMODULE))
            strs_addf(&state->unsaved, "changes in the submodule %.200s", change.path);
    return true;
}

/* git must have been given an index of its own. */
static bool clone_state_read(struct clone_state *state, struct err *err)
{
    CLEANUP(scan_free) struct scan scan = {.state = state, .sizes = {.limits = state}};
    if (!review_index(&scan, err) || !find_untracked(&scan, err) || !find_changed(&scan, err))
        return false;
    if (!find_newly_ignored(&scan, err) || !size_check_passes(&scan.sizes, err))
        return false;
    if (!index_info_apply(&scan.to_remove, err) ||
        !index_update("--add --remove --replace", &scan.to_add, err))
        return false;
    state->tree = git_line(WORDS("write-tree", "--missing-ok"), err);
    if (!state->tree || !name_left_out(&scan, err))
        return false;
    return !scan.has_submodules || name_changed_submodules(state, err);
}

static void clone_state_free(struct clone_state *state)
{
    free(state->git_folder);
    free(state->head);
    free(state->tree);
    strs_free(&state->unsaved);
}

/* With its time, by which git knows the files that it must read again to be sure of. */
static bool copy_index(const struct clone_state *state, const char *copy, struct err *err)
{
    struct stat info;
    OWNED char *path = path_join(state->git_folder, "index");
    OWNED_BUF struct buf content = {0};
    if (stat(path, &info) < 0)
        return git_run(WORDS("read-tree", state->start), NULL, NULL, err);
    if (!file_read(path, &content, err) || !file_write_new(AT_FDCWD, copy, &content, 0600, err))
        return false;
    (void)utimensat(AT_FDCWD, copy, (struct timespec[]){info.st_atim, info.st_mtim}, 0);
    return true;
}

static bool init_fallback_repository(struct clone_state *state, struct err *err)
{
    if (file_exists(AT_FDCWD, ".git"))
        strs_addf(&state->unsaved, "a .git that cannot be read (%.300s)", err->text);
    state->git_folder = str_dup(PATH_SCRATCH_STORE "/spare");
    setenv("GIT_DIR", state->git_folder, 1);
    return git_run(WORDS("init", "-q", "--template="), NULL, NULL, err);
}

/* From here on git reads the clone, and writes only to PATH_SCRATCH_STORE. */
static bool open_repository(struct clone_state *state, const char *index, struct buf *report,
                            struct err *err)
{
    setenv("GIT_DIR", PATH_PROJECT "/.git", 1);
    setenv("GIT_WORK_TREE", PATH_PROJECT, 1);
    state->git_folder = git_line(WORDS("rev-parse", "--absolute-git-dir"), err);
    if (!state->git_folder && !init_fallback_repository(state, err))
        return false;
    state->head = git_line(WORDS("rev-parse", "--verify", "-q", "HEAD^{commit}"), ERR_IGNORED);
    if (!state->head)
        state->head = str_dup("");
    /* A repository that was made anew never had the start, so it has not left it. */
    const char *base = state->base;
    if (*base && !str_eq(base, state->head) &&
        !git_run(WORDS("merge-base", "--is-ancestor", base, "HEAD"), NULL, NULL, ERR_IGNORED))
        field_add_count(report, "left_base",
                        git_run(WORDS("cat-file", "-e", base), NULL, NULL, ERR_IGNORED));
    OWNED char *objects = path_join(state->git_folder, "objects");
    setenv("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects, 1);
    setenv("GIT_OBJECT_DIRECTORY", PATH_SCRATCH_STORE "/objects", 1);
    setenv("GIT_INDEX_FILE", index, 1);
    return copy_index(state, index, err);
}

static const char *operation_in_progress(const struct clone_state *state)
{
    static const char *const marks[][2] = {
        {"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"},
        {"rebase-merge", "rebase"},      {"MERGE_HEAD", "merge"},
        {"REVERT_HEAD", "revert"},       {"CHERRY_PICK_HEAD", "cherry-pick"},
        {"sequencer", "cherry-pick"},    {"BISECT_LOG", "bisect"},
    };
    for (size_t i = 0; i < COUNT(marks); i++) {
        OWNED char *path = path_join(state->git_folder, marks[i][0]);
        if (file_exists(AT_FDCWD, path))
            return marks[i][1];
    }
    return "";
}

static bool send_output(struct conn *conn, int output, struct err *err)
{
    static char chunk[FRAME_DATA_MAX];
    for (ssize_t got; (got = read(output, chunk, sizeof chunk)) > 0;) {
        frame_add(&conn->out, FRAME_FILE_DATA, chunk, (size_t)got);
        if (!conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err))
            return false;
    }
    return true;
}

/* `lacks` is what the host does not have of the start: "", the "uncommitted" part, or "all". */
static bool list_objects(const struct clone_state *state, const char *lacks, struct buf *named,
                         struct err *err)
{
    const char *const *list = WORDS("rev-list", "--objects", "--missing=allow-any", "--stdin");
    OWNED_BUF struct buf work = {0};
    OWNED_BUF struct buf base = {0};
    buf_addf(&work, "%s\n%s%s\n", state->tree, *lacks ? "" : "^", state->start);
    if (*state->head)
        buf_addf(&work, "%s\n", state->head);
    if (*state->base)
        buf_addf(&work, "^%s\n^%s^{tree}\n", state->base, state->base);
    if (!git_run(list, &work, named, err))
        return false;
    if (!*state->base || !str_eq(lacks, "all"))
        return true;
    buf_addf(named, "%s\n", state->base);
    buf_addf(&base, "%s^{tree}\n", state->base);
    return git_run(list, &base, named, err);
}

static bool check_sizes(const struct clone_state *state, const struct buf *named, struct buf *ids,
                        struct err *err)
{
    OWNED_STRS struct strs lines = {0};
    struct size_check sizes = {.limits = state};
    if (!git_lines(WORDS("cat-file", "--batch-check=%(objectname) %(objectsize) %(rest)"), named,
                   &lines, err))
        return false;
    for (size_t i = 0; i < lines.count; i++) {
        int length = (int)strcspn(lines.items[i], " ");
        char *name;
        int64_t size = strtoll(lines.items[i] + length, &name, 10);
        size_check_add(&sizes, name + (*name == ' '), size);
        buf_addf(ids, "%.*s\n", length, lines.items[i]);
    }
    return size_check_passes(&sizes, err);
}

static bool send_objects(struct conn *conn, const struct clone_state *state, const char *lacks,
                         struct err *err)
{
    OWNED_BUF struct buf named = {0};
    OWNED_BUF struct buf ids = {0};
    int ends[2];
    if (!list_objects(state, lacks, &named, err))
        return false;
    if (!named.len)
        return true;
    if (!check_sizes(state, &named, &ids, err))
        return false;
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    struct git reader = {
        .words = WORDS("cat-file", "--batch", "--buffer"), .input = &ids, .output = ends[1]};
    git_start(&reader);
    fd_close(&ends[1]);
    bool sent = send_output(conn, ends[0], err);
    fd_close(&ends[0]);
    return git_finish(&reader, NULL, err) && sent;
}

/* The newest commits of HEAD that are a remote's or the host's: where its own commits begin. */
static bool report_pulled(const struct clone_state *state, const struct strs *fetched,
                          struct buf *report, struct err *err)
{
    OWNED_BUF struct buf revisions = {0};
    OWNED_STRS struct strs lines = {0};
    if (!fetched->count || !*state->head || str_eq(state->head, state->base))
        return true;
    buf_addf(&revisions, "%s\n", state->head);
    for (size_t i = 0; i < fetched->count; i++)
        buf_addf(&revisions, "^%s\n", fetched->items[i]);
    if (!git_lines(WORDS("rev-list", "--ignore-missing", "--boundary", "--stdin"), &revisions,
                   &lines, err))
        return false;
    if (!lines.count)
        field_add(report, "pulled", state->head);
    for (size_t i = 0, count = 0; i < lines.count && count < LIST_MAX; i++) {
        if (*lines.items[i] != '-')
            continue;
        field_add(report, "pulled", lines.items[i] + 1);
        count++;
    }
    return true;
}

static bool collect(struct conn *conn, const struct frame *request, const char *index,
                    struct err *err)
{
    OWNED_BUF struct buf report = {0};
    OWNED_STRS struct strs fetched = {0};
    CLEANUP(clone_state_free)
    struct clone_state state = {.base = field_text(request, "head"),
                                .start = field_text(request, "tree"),
                                .file_max = field_count(request, "file_max"),
                                .bytes_max = field_count(request, "bytes_max")};
    if (!open_repository(&state, index, &report, err) || !clone_state_read(&state, err))
        return false;
    if (!send_objects(conn, &state, field_text(request, "lacks"), err))
        return false;
    unsaved_work_find(&state, &fetched);
    if (!report_pulled(&state, &fetched, &report, err))
        return false;
    field_add(&report, "head", state.head);
    field_add(&report, "tree", state.tree);
    field_add(&report, "operation", operation_in_progress(&state));
    field_add_count(&report, "has_conflicts", state.has_conflicts);
    field_add_count(&report, "aside_count", (int64_t)state.unsaved.count);
    for (size_t i = 0; i < state.unsaved.count && i < LIST_MAX; i++)
        field_add(&report, "aside", state.unsaved.items[i]);
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

bool collect_serve(struct conn *conn, const struct frame *request, struct user user,
                   struct err *err)
{
    OWNED char *index = str_fmt(PATH_SCRATCH_STORE "/index-%lld", (long long)clock_wall_us());
    ownership_restore_own(user);
    bool ok = git_enter(user, err) && collect(conn, request, index, err);
    unlink(index);
    struct frame next;
    struct err hung_up;
    if (ok && conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, &hung_up) &&
        conn_receive(conn, &next, clock_ms() + HOST_TIMEOUT_MS, &hung_up) &&
        next.type == FRAME_SCRATCH_CLEAR) {
        clone_clear();
        conn_queue(conn, FRAME_DONE, NULL);
    }
    return ok;
}
