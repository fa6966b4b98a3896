#include "entrypoint/scratch/scratch.h"

#include "base/clock.h"
#include "base/fs.h"
#include "entrypoint/scratch/clone.h"
#include "entrypoint/scratch/snapshot.h"
#include "wire/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOST_TIMEOUT_MS = 10 * 60 * 1000,
    ASIDE_MAX = 50
};

/* With its time, by which git knows the files that it must read again to be sure of. */
static void copy_index(const char *copy)
{
    struct err unused;
    struct stat info;
    OWNED_BUF struct buf content = {0};
    if (stat(".git/index", &info) == 0 && file_read(".git/index", &content, &unused) &&
        file_write_new(AT_FDCWD, copy, &content, 0600, &unused))
        utimensat(AT_FDCWD, copy, (struct timespec[]){info.st_atim, info.st_mtim}, 0);
}

/* Returns HEAD, or "" if there is none. */
static char *choose_repository(const char *index, struct err *err)
{
    setenv("GIT_DIR", PLACE_PROJECT "/.git", 1);
    setenv("GIT_WORK_TREE", PLACE_PROJECT, 1);
    setenv("GIT_INDEX_FILE", index, 1);
    setenv("GIT_ALTERNATE_OBJECT_DIRECTORIES", PLACE_KEEP "/objects", 1);
    char *head = git_line(WORDS("rev-parse", "--verify", "-q", "HEAD^{commit}"), err);
    if (head || git_run(WORDS("rev-parse", "--git-dir"), NULL, NULL, err)) {
        copy_index(index);
        return head ? head : str_dup("");
    }
    setenv("GIT_DIR", PLACE_KEEP "/spare", 1);
    return git_run(WORDS("init", "-q", "--template="), NULL, NULL, err) ? str_dup("") : NULL;
}

static bool send_output(struct link *link, int output, struct err *err)
{
    static char chunk[FRAME_DATA_MAX];
    for (ssize_t got; (got = read(output, chunk, sizeof chunk)) > 0;) {
        frame_add(&link->out, FRAME_FILE_DATA, chunk, (size_t)got);
        if (!link_send(link, clock_ms() + HOST_TIMEOUT_MS, err))
            return false;
    }
    return true;
}

static bool send_objects(struct link *link, const struct buf *revisions, struct err *err)
{
    OWNED_BUF struct buf ids = {0};
    int ends[2];
    if (!git_run(WORDS("rev-list", "--objects", "--no-object-names", "--stdin"), revisions, &ids,
                 err))
        return false;
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    struct git reader = {
        .words = WORDS("cat-file", "--batch", "--buffer"), .input = &ids, .output = ends[1]};
    git_start(&reader);
    fd_close(&ends[1]);
    bool sent = send_output(link, ends[0], err);
    fd_close(&ends[0]);
    return git_finish(&reader, NULL, err) && sent;
}

static bool collect(struct link *link, const struct frame *request, const char *index,
                    struct err *err)
{
    const char *base = field_text(request, "head"), *start = field_text(request, "tree");
    OWNED_STRS struct strs aside = {0};
    OWNED char *head = choose_repository(index, err);
    OWNED char *tree = head ? snapshot_take(base, start, &aside, err) : NULL;
    if (!tree)
        return false;
    OWNED_BUF struct buf revisions = {0};
    buf_addf(&revisions, "%s\n^%s\n", tree, start);
    if (*head)
        buf_addf(&revisions, "%s\n", head);
    if (*base)
        buf_addf(&revisions, "^%s\n", base);
    if (!(str_eq(head, base) && str_eq(tree, start)) && !send_objects(link, &revisions, err))
        return false;
    snapshot_look_aside(base, head, start, &aside);

    OWNED_BUF struct buf report = {0};
    field_add(&report, "head", head);
    field_add(&report, "tree", tree);
    for (size_t i = 0; i < aside.count && i < ASIDE_MAX; i++)
        field_add(&report, "aside", aside.items[i]);
    link_queue(link, FRAME_DONE, &report);
    return true;
}

bool collect_serve(struct link *link, const struct frame *request, struct user user,
                   struct err *err)
{
    OWNED char *index = str_fmt(PLACE_KEEP "/index-%lld", (long long)clock_wall_us());
    bool ok = git_enter(user, err) && collect(link, request, index, err);
    unlink(index);
    struct frame next;
    struct err hung_up;
    if (ok && link_send(link, clock_ms() + HOST_TIMEOUT_MS, &hung_up) &&
        link_receive(link, &next, clock_ms() + HOST_TIMEOUT_MS, &hung_up) &&
        next.type == FRAME_SCRATCH_CLEAR) {
        clone_clear();
        link_queue(link, FRAME_DONE, NULL);
    }
    return ok;
}
