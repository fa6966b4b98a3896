#include "config/names.h"

#include "config/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    NAME_LENGTH_MAX = 64,
    LABELS_MAX = 32,
    LABEL_BYTES_MAX = 512,
};

bool name_check(const char *name, const char *kind, struct err *err)
{
    size_t length = strspn(name, CHARACTERS);
    if (length && length <= NAME_LENGTH_MAX && !name[length] && !strchr(".-", *name))
        return true;
    err_usage(err, "\"%.100s\" is no name for %s", name, kind);
    return err_hint(err, "Use up to %d letters, digits and `_.-`, and start with neither . nor -.",
                    NAME_LENGTH_MAX);
}

static char *scope_path(const char *scope)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/names/%s", state, state_key(scope).text);
}

/* By a digest, since a disk may ignore case. */
static char *file_path(const char *scope, const char *name)
{
    OWNED char *folder = scope_path(scope);
    return path_join(folder, state_key(name).text);
}

static void read_file(int fd, struct name_file *file)
{
    char line[sizeof file->id + sizeof file->request + 1] = "";
    if (pread(fd, line, sizeof line - 1, 0) <= 0 ||
        sscanf(line, "id=%63s %64s", file->id, file->request.hex) != 2)
        *file->id = '\0';
}

struct name_file name_read(const char *scope, const char *name)
{
    struct name_file file = NAME_FILE_NONE;
    OWNED char *path = file_path(scope, name);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        read_file(fd, &file);
    return file;
}

bool name_lock(const char *scope, const char *name, struct name_file *file, struct err *err)
{
    OWNED char *parent = scope_path(scope);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    /* The file may have been removed while we waited for it. */
    for (struct stat info = {0}; folder >= 0 && !info.st_nlink;) {
        fd_close(&file->fd);
        file->fd = file_open_or_create(folder, state_key(name).text, O_RDWR, 0600);
        if (file->fd < 0)
            return err_sys(err, "cannot create a file in %s", parent);
        if (!state_await_lock(file->fd, err))
            return err_context(err, "taking the name %s", name);
        if (fstat(file->fd, &info) < 0)
            return err_sys(err, "cannot read a file in %s", parent);
    }
    if (folder < 0)
        return false;
    read_file(file->fd, file);
    return *file->id || file_sync(folder, parent, err);
}

/* A process that was forked meanwhile shares the lock, so closing would not be enough. */
void name_unlock(struct name_file *file)
{
    if (file->fd >= 0)
        flock(file->fd, LOCK_UN);
    fd_close(&file->fd);
}

bool name_give(struct name_file *file, const char *id, struct digest request, struct err *err)
{
    OWNED char *line = str_fmt("id=%s %s\n", id, request.hex);
    if (pwrite(file->fd, line, strlen(line), 0) != (ssize_t)strlen(line))
        return err_sys(err, "cannot save the name");
    read_file(file->fd, file);
    return file_sync(file->fd, "the name", err);
}

/* Whoever holds it is either giving it anew, or will find that what it names is gone. */
void name_remove(const char *scope, const char *name, const char *id)
{
    struct name_file file = NAME_FILE_NONE;
    struct stat info;
    OWNED char *path = file_path(scope, name);
    OWNED_FD int fd = *name ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &info) < 0 || !info.st_nlink)
        return;
    read_file(fd, &file);
    if (!*file.id || str_eq(file.id, id))
        unlink(path);
}

void name_remove_scope(const char *scope)
{
    OWNED char *path = scope_path(scope);
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, ERR_IGNORED);
    if (folder >= 0)
        (void)dir_remove_tree(folder, path_name(path), ERR_IGNORED);
}

const char *id_by_prefix(const struct strs *ids, const char *text, bool *is_ambiguous,
                         struct err *err)
{
    const char *found = NULL;
    *is_ambiguous = false;
    for (size_t i = 0; strlen(text) >= ID_PREFIX_MIN && i < ids->count; i++) {
        if (!str_starts(ids->items[i], text))
            continue;
        if (found) {
            *is_ambiguous = true;
            err_usage(err, "more than one id starts with %s: %s and %s", text, found,
                      ids->items[i]);
            err_hint(err, "Give more of it.");
            return NULL;
        }
        found = ids->items[i];
    }
    return found;
}

static bool add_label(json_t *labels, const char *text, struct err *err)
{
    OWNED_BUF struct buf printable = {0};
    size_t length = strspn(text, CHARACTERS "/");
    buf_add_printable(&printable, text, strlen(text));
    if (!length || text[length] != '=' || strlen(text) > LABEL_BYTES_MAX ||
        !str_eq(buf_str(&printable), text)) {
        err_usage(err, "--label: \"%.80s\" is not KEY=VALUE", text);
        return err_hint(err,
                        "A key has letters, digits and `_.-/`, and a value is text on one "
                        "line. Together they have at most %d bytes.",
                        LABEL_BYTES_MAX);
    }
    OWNED char *key = str_ndup(text, length);
    json_object_set_new(labels, key, json_string(text + length + 1));
    return json_object_size(labels) <= LABELS_MAX ||
           err_usage(err, "that passes the limit of %d labels", LABELS_MAX);
}

json_t *labels_parse(const struct strs *given, struct err *err)
{
    OWNED_JSON json_t *labels = json_object();
    for (size_t i = 0; i < given->count; i++)
        if (!add_label(labels, given->items[i], err))
            return NULL;
    return json_incref(labels);
}

bool labels_match(json_t *labels, const struct strs *filters)
{
    for (size_t i = 0; i < filters->count; i++) {
        const char *filter = filters->items[i], *equals = strchr(filter, '=');
        OWNED char *key = str_ndup(filter, strcspn(filter, "="));
        const char *value = json_string_value(json_object_get(labels, key));
        if (!value || (equals && !str_eq(value, equals + 1)))
            return false;
    }
    return true;
}
