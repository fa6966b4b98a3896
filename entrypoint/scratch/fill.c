/* SCRATCH_FILL: receives the host's repository, and makes the clone of it. */
#include "entrypoint/scratch/scratch.h"

#include "entrypoint/egress/egress.h"
#include "entrypoint/scratch/git.h"
#include "entrypoint/scratch/reset.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATH_INCOMING PATH_SCRATCH_STORE "/incoming" /* a git folder */
#define PATH_INCOMING_TREE PATH_INCOMING "/tree"

#define BRANCHES "refs/heads/"
#define ORIGIN "refs/remotes/origin/"

#define ALTERNATES "GIT_ALTERNATE_OBJECT_DIRECTORIES"
#define OWN_PACKS ".git/objects/pack"

enum {
    ID_LENGTH = 40,
    HOST_TIMEOUT_MS = 10 * 60 * 1000,
};

/* What the sandbox starts from. git works it out in PATH_INCOMING, a copy of the host's repository
 * with its refs, index and rules, and those of its files that differ from the index. */
struct start {
    char *head;           /* "" if there is no commit */
    char *branch;         /* "" if HEAD is detached */
    char *tree;           /* with the uncommitted changes */
    bool is_dirty;        /* whether that is not HEAD's */
    struct buf added;     /* the paths that the index has and HEAD has not */
    struct strs restored; /* those of `restore` that the index had changed */
    struct strs refs;     /* "ID NAME" of the default branch and the tags */
    char *origin_head;    /* the branch that origin/HEAD names, or NULL */
};

static void start_free(struct start *start)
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
    char *line = git_line(words, ERR_IGNORED);
    return line ? line : str_dup("");
}

/* Makes it HEAD, with no uncommitted changes. */
static bool switch_to_ref(const char *ref, struct err *err)
{
    OWNED char *peeled = str_fmt("%s^{commit}", ref);
    OWNED char *commit = line_or_empty(WORDS("rev-parse", "--verify", "-q", peeled));
    OWNED char *name =
        line_or_empty(WORDS("rev-parse", "--verify", "-q", "--symbolic-full-name", ref));
    if (!*commit) {
        err_usage(err, "--ref: the repository has no commit, branch or tag \"%.200s\"", ref);
        err_code(err, CODE_NOT_FOUND);
        return err_hint(err, "Fetch it first. A remote's branch is written as origin/NAME.");
    }
    return git_run(WORDS("read-tree", commit), NULL, NULL, err) &&
           git_run(str_starts(name, BRANCHES) ? WORDS("symbolic-ref", "HEAD", name)
                                              : WORDS("update-ref", "--no-deref", "HEAD", commit),
                   NULL, NULL, err);
}

static bool start_hide(const struct frame *request, struct buf *reply, struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_BUF struct buf list = {0};
    OWNED char *tree = line_or_empty(WORDS("rev-parse", "HEAD^{tree}"));
    field_all(request, "path", &paths);
    for (size_t i = 0; i < paths.count; i++)
        list_add(&list, paths.items[i]);
    field_add(reply, "tree", tree);
    return index_update("--force-remove", &list, err);
}

/* git works in PATH_INCOMING from here until start_finish has succeeded. */
static bool start_open(const struct frame *fill, struct start *start, struct err *err)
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
    if (*field_text(fill, "ref") && !switch_to_ref(field_text(fill, "ref"), err))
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

static bool start_answer(const struct frame *question, struct buf *reply, struct err *err)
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

static bool start_finish(const struct frame *fill, const struct buf *changed, struct start *start,
                         struct err *err)
{
    if (!review_staged(fill, start, err) || !index_update("--add --replace", changed, err))
        return false;
    start->is_dirty = start->is_dirty || changed->len;
    start->tree = git_line(WORDS("write-tree", "--missing-ok"), err);
    if (!start->tree)
        return false;
    choose_refs(fill, start);
    unsetenv("GIT_DIR");
    unsetenv("GIT_WORK_TREE");
    return chdir(PATH_PROJECT) == 0 || err_sys(err, "cannot enter " PATH_PROJECT);
}

static bool write_text(const char *path, const char *text, struct err *err)
{
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_make(parent, 0755, err);
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    (void)unlink(path);
    return folder >= 0 && file_write_new(folder, path_name(path), &content, 0644, err);
}

/* If the host sent it. */
static bool copy_incoming(const char *name, const char *path, struct err *err)
{
    OWNED char *source = path_join(PATH_INCOMING, name);
    OWNED_BUF struct buf content = {0};
    return access(source, F_OK) < 0 ||
           (file_read(source, &content, err) && write_text(path, buf_str(&content), err));
}

static bool configure(const char *key, const char *value, struct err *err)
{
    return git_run(WORDS("config", key, value), NULL, NULL, err);
}

static bool copy_rules(struct err *err)
{
    static const char *const copies[][2] = {
        {"shallow", ".git/shallow"},
        {"info/exclude", ".git/info/exclude"},
        {"info/exclude", PATH_KEPT_EXCLUDE},
        {"info/attributes", ".git/info/attributes"},
        {GIT_GLOBAL_ATTRIBUTES, ".git/" GIT_GLOBAL_ATTRIBUTES},
    };
    for (size_t i = 0; i < COUNT(copies); i++)
        if (!copy_incoming(copies[i][0], copies[i][1], err))
            return false;
    return access(".git/" GIT_GLOBAL_ATTRIBUTES, F_OK) < 0 ||
           configure("core.attributesFile", PATH_PROJECT "/.git/" GIT_GLOBAL_ATTRIBUTES, err);
}

static bool init(const struct frame *fill, const struct start *start, struct err *err)
{
    const char *origin = field_text(fill, "origin");
    OWNED char *head = str_fmt("ref: %s\n", start->branch);
    if (!git_run(WORDS("init", "-q", "--template="), NULL, NULL, err))
        return false;
    OWNED_FD int hooks = dir_make(".git/hooks", 0755, err);
    if (hooks < 0 || !copy_rules(err))
        return false;
    /* Files are checked out as git stores them, and committed as the host would. */
    if (!configure("core.autocrlf", field_count(fill, "converts_line_ends") ? "input" : "false",
                   err) ||
        !configure("core.eol", "lf", err))
        return false;
    if (*start->branch && !write_text(".git/HEAD", head, err))
        return false;
    return !*origin || git_run(WORDS("remote", "add", "--", "origin", origin), NULL, NULL, err);
}

/* Files that a partial clone never fetched are left out, as in a sparse checkout. */
static bool check_out(const char *tree, struct err *err)
{
    OWNED_BUF struct buf absent = {0};
    if (!file_read(PATH_INCOMING "/" GIT_ABSENT, &absent, ERR_IGNORED) || !absent.len)
        return git_run(WORDS("read-tree", "-u", "--reset", tree), NULL, NULL, err);
    return git_run(WORDS("read-tree", tree), NULL, NULL, err) &&
           index_update("--skip-worktree", &absent, err) &&
           git_run(WORDS("checkout-index", "-a", "-u", "-f"), NULL, NULL, err);
}

/* git then fetches from origin what the pack lacks, when it needs that. */
static bool mark_partial(const struct buf *pack, struct err *err)
{
    OWNED char *path =
        str_fmt(OWN_PACKS "/pack-%.*s.promisor", (int)strcspn(buf_str(pack), "\n"), buf_str(pack));
    return write_text(path, "", err) && configure("remote.origin.promisor", "true", err);
}

/* The two only read the same objects, so they run side by side. */
static bool pack_and_check_out(const struct frame *fill, const struct start *start, struct err *err)
{
    bool is_partial = field_count(fill, "is_partial");
    OWNED_BUF struct buf tips = {0};
    OWNED_BUF struct buf objects = {0};
    OWNED_BUF struct buf pack = {0};
    buf_addf(&tips, "%s%s%s\n", start->head, *start->head ? "\n" : "", start->tree);
    for (size_t i = 0; i < start->refs.count; i++)
        buf_addf(&tips, "%.*s\n", (int)strcspn(start->refs.items[i], " "), start->refs.items[i]);
    /* pack-objects does not get past a missing tree by itself. */
    if (is_partial && !git_run(WORDS("rev-list", "--objects", "--missing=allow-any", "--stdin"),
                               &tips, &objects, err))
        return false;
    struct git packer = {.words = WORDS("pack-objects", "-q", "--window=0", "--delta-base-offset",
                                        (OWN_PACKS "/pack"), is_partial ? NULL : "--revs"),
                         .input = is_partial ? &objects : &tips};
    git_start(&packer);
    bool checked_out = (!field_count(fill, "replaces") || reset_index(start->tree, err)) &&
                       check_out(start->tree, err);
    if (!git_finish(&packer, &pack, err) || !checked_out)
        return false;
    return !is_partial || mark_partial(&pack, err);
}

static bool keep_packs(struct err *err)
{
    OWNED_FD int own = dir_open(OWN_PACKS, err);
    OWNED_FD int kept = dir_make(PATH_SCRATCH_STORE "/objects/pack", 0755, err);
    OWNED_STRS struct strs names = {0};
    if (own < 0 || kept < 0 || !dir_list(own, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (linkat(own, names.items[i], kept, names.items[i], 0) < 0)
            return err_sys(err, "cannot link %s", names.items[i]);
    return true;
}

static bool write_refs(const struct start *start, struct err *err)
{
    OWNED_BUF struct buf packed = {0};
    for (size_t i = 0; i < start->refs.count; i++)
        buf_addf(&packed, "%s\n", start->refs.items[i]);
    if (packed.len && (!write_text(".git/packed-refs", packed.data, err) ||
                       !write_text(PATH_KEPT_REFS, packed.data, err)))
        return false;
    OWNED char *origin = start->origin_head ? str_fmt("ref: %s\n", start->origin_head) : NULL;
    if (origin && !write_text(".git/refs/remotes/origin/HEAD", origin, err))
        return false;
    return !*start->head ||
           git_run(*start->branch ? WORDS("update-ref", "HEAD", start->head)
                                  : WORDS("update-ref", "--no-deref", "HEAD", start->head),
                   NULL, NULL, err);
}

/* The uncommitted changes become unstaged again, and a file that had been added is still known. */
static bool unstage(const struct start *start, struct err *err)
{
    if (!git_run(WORDS("read-tree", "--reset", *start->head ? start->head : EMPTY_TREE), NULL, NULL,
                 err))
        return false;
    OWNED_BUF struct buf files = {0};
    for (const char *path = NULL; (path = list_next(&start->added, path));)
        if (file_exists(AT_FDCWD, path) && !path_is_dir(path))
            list_add(&files, path);
    return !files.len ||
           git_run(WORDS("add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"),
                   &files, NULL, err);
}

/* Makes the clone, and removes all that came in beyond it. */
static bool clone_make(const struct frame *fill, const struct start *start, struct err *err)
{
    if (field_count(fill, "replaces"))
        reset_config();
    if (!init(fill, start, err))
        return false;
    setenv(ALTERNATES, PATH_INCOMING "/objects", 1);
    if (!pack_and_check_out(fill, start, err))
        return false;
    unsetenv(ALTERNATES);
    OWNED_FD int keep = dir_open(PATH_SCRATCH_STORE, err);
    if (keep < 0 || !dir_remove_tree(keep, path_name(PATH_INCOMING), err))
        return false;
    if (!keep_packs(err) || !write_refs(start, err))
        return false;
    if (field_count(fill, "replaces") && !reset_other_files(err))
        return false;
    return !start->is_dirty || unstage(start, err);
}

bool scratch_home_accepts(const struct buf *credential)
{
    return getenv(VAR_SCRATCH_ID) && (!credential || handoff_is_expected());
}

static bool make_for_user(const char *path, struct user user, struct err *err)
{
    OWNED_FD int folder = dir_make(path, 0755, err);
    return folder >= 0 && (fchown(folder, user.uid, user.gid) == 0 ||
                           err_sys(err, "cannot change the owner of %s", path));
}

/* Only before the first command: afterwards, whatever runs here could have laid traps for root. */
static bool make_folders(struct user user, struct err *err)
{
    if (!getenv(VAR_SCRATCH_ID) || mkdir(PATH_SCRATCH_STORE, 0755) < 0)
        return err_set(err, "this is not a new scratch sandbox");
    return make_for_user(PATH_SCRATCH_STORE, user, err) && make_for_user(PATH_PROJECT, user, err);
}

static int create(const struct frame *file, const char *top, struct err *err)
{
    const char *path = field_text(file, "path"), *target = field_text(file, "link");
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int base = dir_make(top, 0755, err);
    OWNED_FD int folder = base < 0 ? -1 : dir_make_beneath(base, parent, 0755, err);
    if (folder < 0)
        return -1;
    (void)unlinkat(folder, path_name(path), 0); /* a file of rules may come again, to be added */
    if (!*target)
        return file_create(folder, path_name(path), field_count(file, "executable") ? 0755 : 0644,
                           err);
    if (symlinkat(target, folder, path_name(path)) == 0)
        return fd_move(&folder); /* no data follows */
    err_sys(err, "cannot link %s", path);
    return -1;
}

static int begin_file(const struct frame *file, struct user user, struct err *err)
{
    const char *destination = field_text(file, "place");
    if (str_eq(destination, DEST_AGENT_FILES))
        return create(file, PATH_AGENT_FILES, err);
    if (str_eq(destination, DEST_TREE) ||
        str_eq(destination, DEST_RULES)) /* we are the user by then */
        return create(file, PATH_INCOMING_TREE, err);
    int made = -1;
    struct user own = {geteuid(), getegid()};
    if (setegid(user.gid) < 0 || seteuid(user.uid) < 0)
        err_sys(err, "cannot act as the user");
    else
        made = create(file, str_eq(destination, DEST_HOME) ? PATH_HOME : PATH_INCOMING, err);
    if (seteuid(own.uid) < 0 || setegid(own.gid) < 0)
        abort();
    return made;
}

static bool reply(struct conn *conn, const struct buf *fields, struct err *err)
{
    conn_queue(conn, FRAME_DONE, fields);
    return conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err);
}

/* Until COMMIT. The paths of the files to add go into changed. */
static bool take_files(struct conn *conn, struct user user, struct buf *changed, struct err *err)
{
    OWNED_FD int file = -1;
    struct frame frame;
    while (conn_receive(conn, &frame, clock_ms() + HOST_TIMEOUT_MS, err)) {
        OWNED_BUF struct buf answer = {0};
        if (frame.type == FRAME_COMMIT)
            return true;
        if (frame.type == FRAME_SCRATCH_FILE) {
            fd_close(&file);
            file = begin_file(&frame, user, err);
            if (file < 0)
                return false;
            if (str_eq(field_text(&frame, "place"), DEST_TREE))
                list_add(changed, field_text(&frame, "path"));
        } else if (frame.type == FRAME_SCRATCH_ASK && geteuid() == user.uid) {
            if (!start_answer(&frame, &answer, err) || !reply(conn, &answer, err))
                return false;
        } else if (frame.type == FRAME_SCRATCH_HIDE && geteuid() == user.uid) {
            if (!start_hide(&frame, &answer, err) || !reply(conn, &answer, err))
                return false;
        } else if (frame.type != FRAME_SCRATCH_DATA) {
            return err_set(err, "the host sent a frame out of turn");
        } else if (!fd_write_all(file, frame.bytes, frame.length)) {
            return err_sys(err, "cannot write a file inside");
        }
    }
    return false;
}

bool fill_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err)
{
    /* The connection reuses the request's memory for the frames that follow. */
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame fill = {request->type, copy, request->length};
    CLEANUP(start_free) struct start start = {0};
    OWNED_BUF struct buf changed = {0};
    OWNED_BUF struct buf report = {0};
    if (access(PATH_DIVERTED "/git", X_OK) < 0) {
        err_set(err, "the repository's image lacks git, which a scratch sandbox needs");
        return err_hint(err, "Install it in the Dockerfile, or add the git Feature.");
    }
    if (field_count(&fill, "replaces") && getenv(VAR_SCRATCH_ID) && !reset_folders(err))
        return false;
    if (!make_folders(user, err) || !take_files(conn, user, &changed, err) ||
        !reply(conn, NULL, err))
        return false;
    if (!git_enter(user, err) || !start_open(&fill, &start, err))
        return false;
    if (!take_files(conn, user, &changed, err) || !start_finish(&fill, &changed, &start, err))
        return false;
    if (!clone_make(&fill, &start, err))
        return false;
    field_add(&report, "head", start.head);
    field_add(&report, "tree", start.tree);
    field_add_all(&report, "restored", &start.restored);
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}
