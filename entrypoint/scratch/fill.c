#include "entrypoint/scratch/scratch.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/egress/handoff.h"
#include "entrypoint/scratch/clone.h"
#include "policy/agent.h"
#include "protocol/paths.h"
#include "protocol/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOST_TIMEOUT_MS = 10 * 60 * 1000
};

bool scratch_home_accepts(const struct buf *credential)
{
    return getenv(VAR_SCRATCH_ID) && (!credential || handoff_is_expected());
}

static bool give(const char *path, struct user user, struct err *err)
{
    OWNED_FD int folder = dir_make(path, 0755, err);
    return folder >= 0 &&
           (fchown(folder, user.uid, user.gid) == 0 || err_sys(err, "cannot give away %s", path));
}

/* Once only: afterwards, whatever runs here could have laid traps for root. */
static bool lay_out(struct user user, struct err *err)
{
    if (!getenv(VAR_SCRATCH_ID) || mkdir(PATH_SCRATCH_STORE, 0755) < 0)
        return err_set(err, "this is not a new scratch sandbox");
    return give(PATH_SCRATCH_STORE, user, err) && give(PATH_PROJECT, user, err);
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
    if (setegid(user.gid) < 0 || seteuid(user.uid) < 0)
        err_sys(err, "cannot act as the user");
    else
        made = create(file, str_eq(destination, DEST_HOME) ? PATH_HOME : PATH_INCOMING, err);
    if (seteuid(0) < 0 || setegid(0) < 0)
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
    /* The link reuses the request's memory for the frames that follow. */
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame fill = {request->type, copy, request->length};
    OWNED_START struct start start = {0};
    OWNED_BUF struct buf changed = {0};
    OWNED_BUF struct buf report = {0};
    if (!lay_out(user, err) || !take_files(conn, user, &changed, err) || !reply(conn, NULL, err))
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
