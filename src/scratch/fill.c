/* The host's side of SCRATCH_FILL: sends what prepare.c has packed, and the files that git inside
 * asks for. */
#include "scratch/fill.h"

#include "protocol/paths.h"
#include "scratch/refs.h"
#include "scratch/work.h"
#include "scratch/worktree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTE_HIDDEN "hidden by SANDBOX_HIDE, so not copied"

enum {
    QUESTION_BYTES_MAX = 256 << 10,
    DEPTH_MAX = 128,
};

struct sender {
    const struct layout *layout;
    const char *top;
    struct scratch *scratch;
    struct frame start; /* scratch_prepare's fields */
    const struct buf *seed_files;
    struct conn *conn; /* with the request queued */
};

/* A peer that hung up early may still have said why. */
static bool push(struct conn *conn, struct err *err)
{
    struct frame reply;
    do {
        if (!conn->out.len)
            return true;
        if (!cancel_await(conn->fd, POLLOUT, clock_ms() + SCRATCH_SILENCE_MS, err))
            return false;
    } while (conn_flush(conn));
    err_set(err, "the connection closed");
    while (conn_receive(conn, &reply, clock_ms() + 1000, ERR_IGNORED))
        if (reply.type == FRAME_ERROR)
            return scratch_reply_is_done(&reply, err);
    return false;
}

static bool await_done(struct conn *conn, struct frame *done, struct err *err)
{
    int64_t deadline = clock_ms() + SCRATCH_SILENCE_MS;
    while (!conn_next(conn, done)) {
        if (conn->ended) /* this says why */
            return conn_receive(conn, done, deadline, err) && scratch_reply_is_done(done, err);
        if (!cancel_await(conn->fd, POLLIN, deadline, err))
            return false;
        conn_fill(conn);
    }
    return scratch_reply_is_done(done, err);
}

/* As SCRATCH_DATA, unless the file holds frames already. */
static bool send_content(struct conn *conn, int file, bool is_framed, const char *name,
                         struct err *err)
{
    static char chunk[FRAME_DATA_MAX];
    for (ssize_t got; (got = read(file, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return err_sys(err, "cannot read %s", name);
        if (is_framed)
            buf_add_bytes(&conn->out, chunk, (size_t)got);
        else
            frame_add(&conn->out, FRAME_SCRATCH_DATA, chunk, (size_t)got);
        if (!push(conn, err))
            return false;
    }
    return true;
}

/* Adds the pack to sent, unless `git gc` has just removed it. */
static bool send_pack(struct conn *conn, int folder, const char *index, struct strs *sent,
                      struct err *err)
{
    OWNED char *pack = str_fmt("%.*spack", (int)(strlen(index) - strlen("idx")), index);
    OWNED_FD int data = file_open_beneath(folder, pack, err);
    OWNED_FD int table = data < 0 ? -1 : file_open_beneath(folder, index, err);
    if (table < 0)
        return err->cause == ENOENT;
    const int files[] = {data, table};
    for (size_t i = 0; i < COUNT(files); i++) {
        OWNED char *name = str_fmt("objects/pack/pack-%zu.%s", sent->count, i ? "idx" : "pack");
        seed_files_add_head(&conn->out, DEST_GIT, name, false, "");
        if (!send_content(conn, files[i], false, pack, err))
            return false;
    }
    strs_add(sent, index);
    return true;
}

/* `git gc` makes its new pack before it removes the old ones, so a second look finds it. */
static bool send_packs_of(const struct sender *self, const char *source, struct strs *sent,
                          struct err *err)
{
    OWNED_FD int objects = layout_open(self->layout, source, 0, err);
    OWNED_FD int folder = objects < 0 ? -1 : dir_open_beneath(objects, "pack", err);
    if (folder < 0)
        return err->cause == ENOENT;
    OWNED_STRS struct strs seen = {0};
    for (size_t before = SIZE_MAX; before != seen.count;) {
        OWNED_STRS struct strs names = {0};
        before = seen.count;
        if (!dir_list(folder, &names, err))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.items[i];
            if (!str_ends(name, ".idx") || *name == '.' || strs_has(&seen, name))
                continue;
            strs_add(&seen, name);
            if (!send_pack(self->conn, folder, name, sent, err))
                return false;
        }
    }
    return true;
}

static bool send_repository(const struct sender *self, struct err *err)
{
    OWNED_STRS struct strs sources = {0};
    OWNED_STRS struct strs sent = {0};
    OWNED_FD int frames = file_open_beneath(self->scratch->hold, OUTGOING "/" FRAMES, err);
    if (frames < 0 || !send_content(self->conn, frames, true, FRAMES, err))
        return false;
    field_all(&self->start, "source", &sources);
    for (size_t i = 0; i < sources.count; i++)
        if (!send_packs_of(self, sources.items[i], &sent, err))
            return false;
    for (size_t at = 0; at < self->seed_files->len; at += FRAME_DATA_MAX) {
        size_t left = self->seed_files->len - at;
        buf_add_bytes(&self->conn->out, self->seed_files->data + at,
                      left < FRAME_DATA_MAX ? left : FRAME_DATA_MAX);
        if (!push(self->conn, err))
            return false;
    }
    struct frame done;
    conn_queue(self->conn, FRAME_COMMIT, NULL);
    return push(self->conn, err) && await_done(self->conn, &done, err);
}

/* Which of the uncommitted files go in. */
struct selection {
    const struct sender *sender;
    int tree;
    struct hide_rules rules;
    struct strs files, hidden, credentials, nested, unfiltered;
};

static void selection_free(struct selection *self)
{
    fd_close(&self->tree);
    hide_rules_free(&self->rules);
    strs_free(&self->files);
    strs_free(&self->hidden);
    strs_free(&self->credentials);
    strs_free(&self->nested);
    strs_free(&self->unfiltered);
}

static int open_parent(const struct selection *self, const char *path, struct err *err)
{
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    return dir_open_beneath(self->tree, parent, err);
}

/* One that has vanished since it was listed is passed over. git reads no rules through a link. */
static bool send_file(const struct selection *self, const char *destination, const char *path,
                      struct err *err)
{
    struct conn *conn = self->sender->conn;
    struct stat info;
    char target[PATH_MAX] = "";
    OWNED_FD int folder = open_parent(self, path, err);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    if (S_ISLNK(info.st_mode) && str_eq(destination, DEST_TREE) &&
        readlinkat(folder, path_name(path), target, sizeof target - 1) > 0)
        seed_files_add_head(&conn->out, destination, path, false, target);
    if (!S_ISREG(info.st_mode))
        return true;
    OWNED_FD int file = file_open_beneath(folder, path_name(path), err);
    if (file < 0)
        return err->cause == ENOENT || err_context(err, "%s", path);
    seed_files_add_head(&conn->out, destination, path, info.st_mode & S_IXUSR, "");
    return send_content(conn, file, false, path, err);
}

/* answers gets a digit for each path. */
static bool ask(struct conn *conn, const struct strs *paths, struct buf *answers, struct err *err)
{
    while (answers->len < paths->count) {
        OWNED_BUF struct buf question = {0};
        struct frame reply;
        size_t end = answers->len;
        while (end < paths->count && question.len < QUESTION_BYTES_MAX)
            field_add(&question, "path", paths->items[end++]);
        conn_queue(conn, FRAME_SCRATCH_ASK, &question);
        if (!push(conn, err) || !await_done(conn, &reply, err))
            return false;
        buf_add(answers, field_text(&reply, "answer"));
        if (answers->len != end)
            return err_set(err, "unexpected reply from the sandbox");
    }
    return true;
}

/* Like git, it passes over a folder that it may not read. */
static void enter_folder(struct selection *self, const char *path, struct buf *next)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(self->tree, path, ERR_IGNORED);
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED)) {
        log_warning("%s: it cannot be read, so it is not copied", path);
        return;
    }
    if (strs_has(&names, ".git")) {
        strs_add(&self->nested, path);
        return;
    }
    worktree_add_rules(path, &names, next);
    for (size_t i = 0; i < names.count; i++)
        worktree_add_untracked(folder, path, names.items[i], next);
}

/* One round for each level of untracked folders, so that an ignored one is never entered. */
static bool choose_among(struct selection *self, const struct frame *found, struct buf *next,
                         struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_STRS struct strs rules = {0};
    OWNED_BUF struct buf answers = {0};
    field_all(found, "changed", &paths);
    size_t tracked = paths.count;
    field_all(found, "untracked", &paths);
    field_all(found, "rules", &rules);
    for (size_t i = 0; i < rules.count; i++)
        host_state_add_file(self->sender->scratch, rules.items[i]);
    for (size_t i = 0; paths.count && i < rules.count; i++)
        if (!send_file(self, DEST_RULES, rules.items[i], err))
            return false;
    if (!ask(self->sender->conn, &paths, &answers, err))
        return false;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        if (i >= tracked && answers.data[i] & ANSWER_IGNORED)
            continue;
        host_state_add_file(self->sender->scratch, path);
        if (str_ends(path, "/"))
            enter_folder(self, path, next);
        else if (hide_rules_match(&self->rules, path) || hide_rules_match_envrc(&self->rules, path))
            strs_add(&self->hidden, path);
        else if (hide_rules_match_credential(&self->rules, path))
            strs_add(&self->credentials, path);
        else
            strs_add(answers.data[i] & ANSWER_FILTERED ? &self->unfiltered : &self->files, path);
    }
    return true;
}

static bool choose(struct selection *self, struct err *err)
{
    OWNED_BUF struct buf found = {0};
    buf_add_bytes(&found, self->sender->start.bytes, self->sender->start.length);
    for (int depth = 0; found.len; depth++) {
        struct buf next = {0};
        if (depth > DEPTH_MAX)
            return err_set(err, "untracked folders lie deeper than the limit of %d levels",
                           DEPTH_MAX);
        bool ok =
            choose_among(self, &(struct frame){FRAME_DONE, found.data, found.len}, &next, err);
        buf_free(&found);
        found = next;
        if (!ok)
            return false;
    }
    return true;
}

static bool check_sizes(const struct selection *self, struct err *err)
{
    int64_t total = 0, largest = 0;
    const char *name = "";
    for (size_t i = 0; i < self->files.count; i++) {
        struct stat info;
        if (fstatat(self->tree, self->files.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        total += info.st_size;
        if (info.st_size > largest) {
            largest = info.st_size;
            name = self->files.items[i];
        }
    }
    if (largest <= STAGING_FILE_MAX && total <= STAGING_BYTES_MAX)
        return true;
    err_set(
        err,
        "the uncommitted files pass the limit of %d MiB in a file or %d MiB in all: the largest "
        "is %s, with %lld MiB",
        STAGING_FILE_MAX >> 20, STAGING_BYTES_MAX >> 20, name, (long long)(largest >> 20));
    return err_hint(err, "Commit some, or have git ignore them.");
}

static void print_note(const struct strs *paths, const char *what)
{
    if (paths->count > 1)
        log_note("%.300s and %zu more: %s", paths->items[0], paths->count - 1, what);
    else if (paths->count)
        log_note("%.300s: %s", paths->items[0], what);
}

static void print_notes(struct selection *self)
{
    OWNED_STRS struct strs submodules = {0};
    OWNED_STRS struct strs filtered = {0};
    field_all(&self->sender->start, "hidden", &self->hidden);
    field_all(&self->sender->start, "submodule", &submodules);
    field_all(&self->sender->start, "filtered", &filtered);
    print_note(&self->hidden, NOTE_HIDDEN);
    print_note(&self->credentials, "it holds a work credential, so what is uncommitted is not "
                                   "copied; `sandbox config add SANDBOX_REVEAL GLOB` lets it in");
    print_note(&self->nested, "an untracked repository of its own, so not copied");
    print_note(&submodules, "a submodule has a repository of its own, so it starts empty; "
                            "`git submodule update --init` inside fetches it");
    print_note(&self->unfiltered,
               "it needs a filter such as LFS or git-crypt, so only what `git add` "
               "has stored of it is copied");
    print_note(&filtered,
               "no filter such as LFS is run, so the files that it names are as git stores them");
}

/* Only git inside knows which commit --ref names, and only we know what is hidden. */
static bool hide_in_ref(struct selection *self, struct err *err)
{
    const struct sender *sender = self->sender;
    OWNED_STAGING struct staging_repo staging = STAGING_NONE;
    OWNED_CHANGES struct changes files = {0};
    OWNED_BUF struct buf question = {0};
    struct frame reply;
    conn_queue(sender->conn, FRAME_SCRATCH_HIDE, NULL);
    if (!push(sender->conn, err) || !await_done(sender->conn, &reply, err)) {
        err->kind = err->code == CODE_NOT_FOUND ? ERR_USAGE : err->kind;
        return false;
    }

    if (!self->rules.hidden.count)
        return true;
    if (!staging_open(sender->layout, sender->top, sender->scratch->folder, &staging, err))
        return false;
    git_oid tree = oid_from(field_text(&reply, "tree"));
    if (!changes_between_own(&staging, &(git_oid){0}, &tree, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (hide_rules_match(&self->rules, files.items[i].path))
            strs_add(&self->hidden, files.items[i].path);
    field_add_all(&question, "path", &self->hidden);
    conn_queue(sender->conn, FRAME_SCRATCH_HIDE, &question);
    return push(sender->conn, err) && await_done(sender->conn, &reply, err);
}

/* Returns once the files are inside. */
static bool send_files(const struct sender *sender, struct err *err)
{
    CLEANUP(selection_free)
    struct selection self = {.sender = sender,
                             .tree = layout_open(sender->layout, sender->top, 0, err),
                             .rules = hide_rules_for(sender->layout, sender->top)};
    if (self.tree < 0 || !send_repository(sender, err))
        return false;
    if (*field_text(&sender->start, "ref") && !hide_in_ref(&self, err))
        return false;
    if (!choose(&self, err) || !check_sizes(&self, err))
        return false;
    for (size_t i = 0; i < self.files.count; i++)
        if (!send_file(&self, DEST_TREE, self.files.items[i], err))
            return false;
    print_notes(&self);
    conn_queue(sender->conn, FRAME_COMMIT, NULL);
    return push(sender->conn, err);
}

static struct frame frame_of(const struct buf *fields)
{
    return (struct frame){FRAME_DONE, fields->data, fields->len};
}

/* A merge, or git, may have changed the files since they were looked at. */
static bool refresh(const struct sandbox *sandbox, const struct scratch *scratch,
                    struct buf *fields, struct err *err)
{
    struct frame start = frame_of(fields);
    OWNED char *index_signature = scratch_index_signature(field_text(&start, "index"));
    if (str_eq(index_signature, field_text(&start, "signature")))
        return true;
    buf_free(fields);
    return scratch_prepare(&sandbox->layout, scratch_text(scratch, "repository"), scratch, fields,
                           err);
}

bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch,
                  const struct container_info *container, struct buf *fields,
                  const struct buf *seed_files, struct conn *conn, struct err *err)
{
    const char *top = scratch_text(scratch, "repository");
    OWNED_FD int lock = staging_lock(top, STAGING_READING, err);
    if (lock < 0 || !refresh(sandbox, scratch, fields, err))
        return false;
    struct sender sender = {&sandbox->layout, top, scratch, frame_of(fields), seed_files, conn};
    if (field_count(&sender.start, "is_unchanged"))
        return true;
    host_state_begin(scratch, field_text(&sender.start, "digest"));
    OWNED_BUF struct buf request = {0};
    field_add_count(&request, "replaces", *scratch_text(scratch, KEY_IMAGE) != '\0');
    static const char *const sent[] = {"ref",         "origin",  "default_branch",    "is_partial",
                                       "is_worktree", "restore", "converts_line_ends"};
    for (size_t i = 0; i < COUNT(sent); i++) {
        OWNED_STRS struct strs values = {0};
        field_all(&sender.start, sent[i], &values);
        field_add_all(&request, sent[i], &values);
    }
    scratch_set(scratch, "git_folder", field_text(&sender.start, "common"));
    if (!scratch_send_request(sandbox, container, FRAME_SCRATCH_FILL, &request, conn, err))
        return false;
    if (!send_files(&sender, err))
        return err_context(err, "cloning %s", top);
    return dir_remove_tree(scratch->hold, OUTGOING, err);
}

bool scratch_await_clone(struct scratch *scratch, struct conn *conn, struct err *err)
{
    struct frame done;
    OWNED_STRS struct strs restored = {0};
    if (!await_done(conn, &done, err))
        return err_context(err, "cloning %s", scratch_text(scratch, "repository"));
    field_all(&done, "restored", &restored);
    print_note(&restored, NOTE_HIDDEN);
    scratch_set(scratch, "base", field_text(&done, "head"));
    scratch_set(scratch, "start", field_text(&done, "tree"));
    scratch_set(scratch, KEY_LACKS, "uncommitted");
    return true;
}
