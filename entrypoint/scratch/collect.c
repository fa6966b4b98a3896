#include "entrypoint/scratch/scratch.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/scratch/clone.h"
#include "entrypoint/scratch/unsaved_work.h"
#include "protocol/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOST_TIMEOUT_MS = 10 * 60 * 1000,
    LIST_MAX = 50
};

static void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->git_folder);
    free(snapshot->head);
    free(snapshot->tree);
    strs_free(&snapshot->unsaved);
}

/* With its time, by which git knows the files that it must read again to be sure of. */
static bool copy_index(const struct snapshot *snapshot, const char *copy, struct err *err)
{
    struct stat info;
    OWNED char *path = path_join(snapshot->git_folder, "index");
    OWNED_BUF struct buf content = {0};
    if (stat(path, &info) < 0)
        return git_run(WORDS("read-tree", snapshot->start), NULL, NULL, err);
    if (!file_read(path, &content, err) || !file_write_new(AT_FDCWD, copy, &content, 0600, err))
        return false;
    (void)utimensat(AT_FDCWD, copy, (struct timespec[]){info.st_atim, info.st_mtim}, 0);
    return true;
}

static bool open_spare(struct snapshot *snapshot, struct err *err)
{
    if (file_exists(AT_FDCWD, ".git"))
        strs_addf(&snapshot->unsaved, "a .git that cannot be read (%.300s)", err->text);
    snapshot->git_folder = str_dup(PATH_SCRATCH_STORE "/spare");
    setenv("GIT_DIR", snapshot->git_folder, 1);
    return git_run(WORDS("init", "-q", "--template="), NULL, NULL, err);
}

/* From here on git reads the clone, and writes only to PATH_SCRATCH_STORE. */
static bool open_repository(struct snapshot *snapshot, const char *index, struct buf *report,
                            struct err *err)
{
    struct err none;
    setenv("GIT_DIR", PATH_PROJECT "/.git", 1);
    setenv("GIT_WORK_TREE", PATH_PROJECT, 1);
    snapshot->git_folder = git_line(WORDS("rev-parse", "--absolute-git-dir"), err);
    if (!snapshot->git_folder && !open_spare(snapshot, err))
        return false;
    snapshot->head = git_line(WORDS("rev-parse", "--verify", "-q", "HEAD^{commit}"), &none);
    if (!snapshot->head)
        snapshot->head = str_dup("");
    /* A repository that was made anew never had the start, so it has not left it. */
    const char *base = snapshot->base;
    if (*base && !str_eq(base, snapshot->head) &&
        !git_run(WORDS("merge-base", "--is-ancestor", base, "HEAD"), NULL, NULL, &none))
        field_add_count(report, "left_base",
                        git_run(WORDS("cat-file", "-e", base), NULL, NULL, &none));
    OWNED char *objects = path_join(snapshot->git_folder, "objects");
    setenv("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects, 1);
    setenv("GIT_OBJECT_DIRECTORY", PATH_SCRATCH_STORE "/objects", 1);
    setenv("GIT_INDEX_FILE", index, 1);
    return copy_index(snapshot, index, err);
}

static const char *operation_in_progress(const struct snapshot *snapshot)
{
    static const char *const marks[][2] = {
        {"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"},
        {"rebase-merge", "rebase"},      {"MERGE_HEAD", "merge"},
        {"REVERT_HEAD", "revert"},       {"CHERRY_PICK_HEAD", "cherry-pick"},
        {"sequencer", "cherry-pick"},    {"BISECT_LOG", "bisect"},
    };
    for (size_t i = 0; i < COUNT(marks); i++) {
        OWNED char *path = path_join(snapshot->git_folder, marks[i][0]);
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
static bool list_objects(const struct snapshot *snapshot, const char *lacks, struct buf *named,
                         struct err *err)
{
    const char *const *list = WORDS("rev-list", "--objects", "--missing=allow-any", "--stdin");
    OWNED_BUF struct buf work = {0};
    OWNED_BUF struct buf base = {0};
    buf_addf(&work, "%s\n%s%s\n", snapshot->tree, *lacks ? "" : "^", snapshot->start);
    if (*snapshot->head)
        buf_addf(&work, "%s\n", snapshot->head);
    if (*snapshot->base)
        buf_addf(&work, "^%s\n^%s^{tree}\n", snapshot->base, snapshot->base);
    if (!git_run(list, &work, named, err))
        return false;
    if (!*snapshot->base || !str_eq(lacks, "all"))
        return true;
    buf_addf(named, "%s\n", snapshot->base);
    buf_addf(&base, "%s^{tree}\n", snapshot->base);
    return git_run(list, &base, named, err);
}

static bool check_sizes(const struct snapshot *snapshot, const struct buf *named, struct buf *ids,
                        struct err *err)
{
    OWNED_STRS struct strs lines = {0};
    struct size_check sizes = {.limits = snapshot};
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

static bool send_objects(struct conn *conn, const struct snapshot *snapshot, const char *lacks,
                         struct err *err)
{
    OWNED_BUF struct buf named = {0};
    OWNED_BUF struct buf ids = {0};
    int ends[2];
    if (!list_objects(snapshot, lacks, &named, err))
        return false;
    if (!named.len)
        return true;
    if (!check_sizes(snapshot, &named, &ids, err))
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
static bool report_pulled(const struct snapshot *snapshot, const struct strs *fetched,
                          struct buf *report, struct err *err)
{
    OWNED_BUF struct buf revisions = {0};
    OWNED_STRS struct strs lines = {0};
    if (!fetched->count || !*snapshot->head || str_eq(snapshot->head, snapshot->base))
        return true;
    buf_addf(&revisions, "%s\n", snapshot->head);
    for (size_t i = 0; i < fetched->count; i++)
        buf_addf(&revisions, "^%s\n", fetched->items[i]);
    if (!git_lines(WORDS("rev-list", "--ignore-missing", "--boundary", "--stdin"), &revisions,
                   &lines, err))
        return false;
    if (!lines.count)
        field_add(report, "pulled", snapshot->head);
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
    CLEANUP(snapshot_free)
    struct snapshot snapshot = {.base = field_text(request, "head"),
                                .start = field_text(request, "tree"),
                                .file_max = field_count(request, "file_max"),
                                .bytes_max = field_count(request, "bytes_max")};
    if (!open_repository(&snapshot, index, &report, err) || !snapshot_take(&snapshot, err))
        return false;
    if (!send_objects(conn, &snapshot, field_text(request, "lacks"), err))
        return false;
    unsaved_work_find(&snapshot, &fetched);
    if (!report_pulled(&snapshot, &fetched, &report, err))
        return false;
    field_add(&report, "head", snapshot.head);
    field_add(&report, "tree", snapshot.tree);
    field_add(&report, "operation", operation_in_progress(&snapshot));
    field_add_count(&report, "has_conflicts", snapshot.has_conflicts);
    field_add_count(&report, "aside_count", (int64_t)snapshot.unsaved.count);
    for (size_t i = 0; i < snapshot.unsaved.count && i < LIST_MAX; i++)
        field_add(&report, "aside", snapshot.unsaved.items[i]);
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

bool collect_serve(struct conn *conn, const struct frame *request, struct user user,
                   struct err *err)
{
    OWNED char *index = str_fmt(PATH_SCRATCH_STORE "/index-%lld", (long long)clock_wall_us());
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
