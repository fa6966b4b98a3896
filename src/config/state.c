#include "config/state.h"

#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECORD_MAX = 1 << 20
};
enum {
    LOCK_POLL_MS = 10,
    LOCK_MENTION_MS = 3000,
    LOCK_TIMEOUT_MS = 60 * 60 * 1000
};

char *state_folder(void)
{
    OWNED char *base = env_folder("XDG_STATE_HOME", ".local/state");
    return path_join(base, "sandbox");
}

char *state_path(const char *kind, const char *key)
{
    OWNED char *folder = state_folder();
    return str_fmt("%s/%s/%s.json", folder, kind, key);
}

struct state_key state_key(const char *text)
{
    struct state_key key = {{0}};
    struct digest digest = digest_text(text);
    memcpy(key.text, digest.hex, sizeof key.text - 1);
    return key;
}

bool state_load(const char *kind, const char *key, json_t **stored, struct err *err)
{
    OWNED char *path = state_path(kind, key);
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    if (!file_read(path, &text, err))
        return err->cause == ENOENT;
    OWNED_JSON json_t *parsed = json_from_buf(&text);
    int64_t version = json_count_at(parsed, "version");
    if (version > STATE_VERSION) {
        err_set(err, "%s was written by a newer sandbox", path);
        return err_hint(err, "Upgrade this one.");
    }
    if (version < 1) {
        err_set(err, "%s is damaged", path);
        err_code(err, CODE_DAMAGED);

        return err_hint(err, "Remove it; the next `sandbox up` makes it again.");
    }
    *stored = json_incref(parsed);
    return true;
}

/* A new folder is no safer than its name in its parent, and so on up to one that was there. */
static int make_synced_folder(const char *path, struct err *err)
{
    if (path_is_dir(path))
        return dir_open(path, err);
    OWNED char *above = path_parent(path);
    OWNED_FD int parent = make_synced_folder(above, err);
    OWNED_FD int folder = parent < 0 ? -1 : dir_make(path, 0700, err);
    return folder >= 0 && file_sync(parent, above, err) ? fd_move(&folder) : -1;
}

static bool is_unchanged(const char *path, const struct buf *text)
{
    OWNED_BUF struct buf before = BUF_CAPPED(RECORD_MAX);
    return file_read(path, &before, ERR_IGNORED) && before.len == text->len &&
           str_eq(buf_str(&before), buf_str(text));
}

static bool save(const char *kind, const char *key, json_t *stored, bool syncs, struct err *err)
{
    OWNED char *path = state_path(kind, key);
    OWNED char *parent = path_parent(path);
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    json_object_set_new(stored, "version", json_integer(STATE_VERSION));
    buf_add_json(&text, stored, JSON_INDENT(2) | JSON_SORT_KEYS);
    buf_add_char(&text, '\n');
    if (syncs && is_unchanged(path, &text))
        return true;
    OWNED_FD int folder = syncs ? make_synced_folder(parent, err) : dir_make(parent, 0700, err);
    if (folder >= 0 &&
        (syncs ? file_publish_synced : file_publish)(folder, path_name(path), &text, 0600, err))
        return true;
    return err_context(err, "in %s", parent);
}

bool state_save(const char *kind, const char *key, json_t *stored, struct err *err)
{
    return save(kind, key, stored, false, err);
}

bool state_save_synced(const char *kind, const char *key, json_t *stored, struct err *err)
{
    return save(kind, key, stored, true, err);
}

void state_delete(const char *kind, const char *key)
{
    OWNED char *path = state_path(kind, key);
    unlink(path);
}

/* The holder leaves its pid in the file, if the disk has room. It may be a job that was suspended.
 */
static char *holder_of(int file)
{
    char text[24] = "";
    long pid = pread(file, text, sizeof text - 1, 0) > 0 ? strtol(text, NULL, 10) : 0;
    return pid ? str_fmt("another sandbox command (pid %ld)", pid)
               : str_dup("another sandbox command");
}

static void sign(int file)
{
    OWNED char *line = str_fmt("%ld\n", (long)getpid());
    (void)fd_write_all(file, line, strlen(line));
}

/* Polls, because a blocking flock can neither time out nor be cancelled. */
static bool await_lock(int file, int kind, int64_t timeout_ms, struct err *err)
{
    bool mentioned = false;
    for (int64_t began = clock_ms(); flock(file, kind | LOCK_NB) < 0;) {
        if (!fd_would_block())
            return err_sys(err, "cannot take a lock");
        if (cancel_signal() || clock_ms() - began >= timeout_ms) {
            OWNED char *holder = holder_of(file);
            err_set(err, "gave up waiting for %s", holder);
            err_code(err, CODE_BUSY);
            return err_hint(err, "Let it finish or end it, then try again.");
        }
        if (!mentioned && clock_ms() - began > LOCK_MENTION_MS) {
            OWNED char *holder = holder_of(file);
            log_note("waiting for %s", holder);
            mentioned = true;
        }
        clock_sleep_ms(LOCK_POLL_MS);
    }
    return true;
}

bool state_await_lock(int file, struct err *err)
{
    return await_lock(file, LOCK_EX, LOCK_TIMEOUT_MS, err);
}

static int open_lock(const char *key, struct err *err)
{
    OWNED char *state = state_folder();
    OWNED char *path = path_join(state, "locks");
    OWNED_FD int folder = dir_make(path, 0700, err);
    int file = folder < 0 ? -1 : file_open_or_create(folder, key, O_RDWR, 0600);
    if (folder >= 0 && file < 0)
        err_sys(err, "cannot open a lock in %s", path);
    return file;
}

static int take_lock(const char *key, int kind, int64_t timeout_ms, struct err *err)
{
    OWNED_FD int file = open_lock(key, err);
    if (file < 0 || !await_lock(file, kind, timeout_ms, err))
        return -1;
    sign(file);
    return fd_move(&file);
}

int state_try_lock(const char *key)
{
    OWNED_FD int file = open_lock(key, ERR_IGNORED);
    return file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0 ? fd_move(&file) : -1;
}

int state_lock_within(const char *key, int64_t timeout_ms, struct err *err)
{
    return take_lock(key, LOCK_EX, timeout_ms, err);
}

int state_lock(const char *key, struct err *err)
{
    return take_lock(key, LOCK_EX, LOCK_TIMEOUT_MS, err);
}

int state_lock_shared(const char *key, struct err *err)
{
    return take_lock(key, LOCK_SH, LOCK_TIMEOUT_MS, err);
}

void state_delete_lock(const char *key)
{
    OWNED char *state = state_folder();
    OWNED char *path = str_fmt("%s/locks/%s", state, key);
    unlink(path);
}

char *state_shared_folder(void)
{
    OWNED char *state = state_folder();
    return str_fmt("%s-mounts", state);
}

enum {
    SOCKET_FOLDER_MAX = 73 /* a socket's path on macOS, less a name and ssh's temporary suffix */
};

char *state_socket_folder(const char *name, struct err *err)
{
    OWNED char *state = state_folder();
    OWNED char *wanted = path_join(state, name);
    /* ssh expands those two. */
    bool will_do = strlen(wanted) <= SOCKET_FOLDER_MAX && !strpbrk(wanted, "%$");
    OWNED char *path = will_do ? str_dup(wanted) : str_fmt("/tmp/sandbox-%s-%u", name, getuid());
    OWNED_FD int folder = dir_make(path, 0700, err);
    struct stat info;
    if (folder < 0)
        return NULL;
    if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == getuid() &&
        !(info.st_mode & 077))
        return str_dup(path);
    err_refuse(err, "to keep sockets in %s: it is not yours alone", path);
    err_hint(err, "Remove it.");
    return NULL;
}
