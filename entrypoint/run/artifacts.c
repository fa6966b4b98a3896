#include "entrypoint/run/run.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOST_TIMEOUT_MS = 60000,
    NOTES_MAX = 20
};

struct collector {
    struct conn *conn;
    int64_t bytes_left;
    json_t *seen; /* a set of paths */
    size_t matches, sent;
    size_t left_out;  /* files, and folders that were not read */
    size_t not_files; /* links and the like, which have no content to lose */
    struct stat records;
    bool host_gone;
};

static void send_frame(struct collector *collector, enum frame_type type, const void *bytes,
                       size_t length)
{
    frame_add(&collector->conn->out, type, bytes, length);
    if (!conn_send(collector->conn, clock_ms() + HOST_TIMEOUT_MS, ERR_IGNORED))
        collector->host_gone = true;
}

static void note(struct collector *collector, const char *subject, const char *problem)
{
    OWNED char *text = str_fmt("artifact %.300s: %s", subject, problem);
    send_frame(collector, FRAME_NOTE, text, strlen(text));
}

static void leave_out(struct collector *collector, size_t *count, const char *path, const char *why)
{
    OWNED char *problem = str_fmt("left out: %.300s", why);
    if ((*count)++ < NOTES_MAX)
        note(collector, path, problem);
}

/* Several globs may match one path. */
static bool is_new_match(struct collector *collector, const char *path)
{
    collector->matches++;
    if (json_object_get(collector->seen, path))
        return false;
    json_object_set_new_nocheck(collector->seen, path, json_true());
    return true;
}

static void send_file(struct collector *collector, int folder, const char *name, const char *path)
{
    struct err err;
    struct stat info;
    if (!is_new_match(collector, path))
        return;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(info.st_mode)) {
        leave_out(collector, &collector->not_files, path, "it is a link, or not a regular file");
        return;
    }
    OWNED_FD int file = file_open_beneath(folder, name, &err);
    if (file < 0 || (fstat(file, &info) < 0 && !err_sys(&err, "cannot read it"))) {
        leave_out(collector, &collector->left_out, path, err.text);
        return;
    }
    if (info.st_size > collector->bytes_left || collector->sent == ARTIFACTS_MAX) {
        leave_out(collector, &collector->left_out, path,
                  "past the limit of 10000 files or SANDBOX_LOG_LIMIT bytes");
        return;
    }
    collector->bytes_left -= info.st_size;
    collector->sent++;
    send_frame(collector, FRAME_FILE, path, strlen(path));
    if (info.st_mode & S_IXUSR)
        send_frame(collector, FRAME_EXECUTABLE, NULL, 0);
    char chunk[64 << 10];
    for (off_t left = info.st_size; left > 0 && !collector->host_gone;) {
        ssize_t got = read(file, chunk, left < (off_t)sizeof chunk ? (size_t)left : sizeof chunk);
        if (got <= 0) {
            leave_out(collector, &collector->left_out, path, "its end, which could not be read");
            return;
        }
        send_frame(collector, FRAME_FILE_DATA, chunk, (size_t)got);
        left -= got;
    }
}

/* The inbox is in the workspace, and each run would else collect all earlier runs' artifacts. */
static bool holds_records(const struct collector *collector, int folder)
{
    struct stat info;
    return fstat(folder, &info) == 0 && info.st_ino == collector->records.st_ino &&
           info.st_dev == collector->records.st_dev;
}

/* Matches glob against what is in folder. "**" spans folders, and a folder that matches the whole
 * glob is taken with all that it holds. */
static void collect(struct collector *collector, int folder, const char *prefix, const char *glob,
                    int depth)
{
    size_t length = strcspn(glob, "/");
    OWNED char *part = str_ndup(glob, length);
    const char *rest = glob + length + strspn(glob + length, "/");
    bool spans = str_eq(part, "**"), everything = !*glob;
    if (spans || str_eq(part, "."))
        collect(collector, folder, prefix, rest, depth);
    if (spans && (!*rest || str_starts(rest, "**/")))
        return;
    struct err err;
    OWNED_STRS struct strs names = {0};
    if (holds_records(collector, folder))
        return;
    bool is_too_deep = depth == ARTIFACT_DEPTH_MAX;
    if (is_too_deep || !dir_list(folder, &names, &err)) {
        if (is_new_match(collector, prefix))
            leave_out(collector, &collector->left_out, *prefix ? prefix : ".",
                      is_too_deep ? "past the limit of 64 levels" : err.text);
        return;
    }
    for (size_t i = 0; i < names.count && !collector->host_gone; i++) {
        const char *name = names.items[i];
        if (!everything && fnmatch(part, name, FNM_PERIOD) != 0)
            continue;
        OWNED char *path = str_fmt("%s%s%s", prefix, *prefix ? "/" : "", name);
        OWNED_FD int inside = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inside >= 0)
            collect(collector, inside, path, spans ? glob : rest, depth + 1);
        else if (!spans && !*rest)
            send_file(collector, folder, name, path);
    }
}

struct workdir workdir_open(const struct run_request *request)
{
    if (!request->artifacts.count)
        return (struct workdir){.fd = -1};
    return (struct workdir){open(request->workdir, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                            realpath(request->workdir, NULL)};
}

void workdir_close(struct workdir *workdir)
{
    fd_close(&workdir->fd);
    free(workdir->real_path);
}

/* The command may have made the folder anew, as `rm -rf build; mkdir build` does. */
static int open_again(const struct workdir *workdir)
{
    OWNED_FD int root = workdir->real_path ? dir_open("/", ERR_IGNORED) : -1;
    return root < 0 ? -1 : dir_open_beneath(root, workdir->real_path, ERR_IGNORED);
}

static void note_total(struct collector *collector, size_t count, const char *what)
{
    OWNED char *text = str_fmt("%zu %s left out in all", count, what);
    if (count > NOTES_MAX)
        send_frame(collector, FRAME_NOTE, text, strlen(text));
}

bool artifacts_send(struct conn *conn, const struct run_request *request,
                    const struct workdir *workdir, struct run_result *result)
{
    if (!request->artifacts.count)
        return true;
    OWNED_JSON json_t *seen = json_object();
    OWNED_FD int now = open_again(workdir);
    struct collector collector = {
        .conn = conn, .bytes_left = request->artifact_limit, .seen = seen};
    (void)stat(PATH_INBOX "/headless-runs", &collector.records);
    for (size_t i = 0; i < request->artifacts.count && !collector.host_gone; i++) {
        collector.matches = 0;
        collect(&collector, now >= 0 ? now : workdir->fd, "", request->artifacts.items[i], 0);
        if (!collector.matches)
            note(&collector, request->artifacts.items[i], "nothing matched");
    }
    note_total(&collector, collector.not_files, "links and special files were");
    note_total(&collector, collector.left_out, "artifacts were");
    result->artifacts_left_out = (int64_t)collector.left_out;
    return !collector.host_gone;
}
