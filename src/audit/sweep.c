#include "audit/sweep.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *item_key(enum kind kind, const char *path)
{
    return str_fmt("%s %s", path, kind_rows[kind].name);
}

enum kind item_kind(json_t *item)
{
    enum kind kind = 0;
    while (kind < KIND_UNEXAMINED && !str_eq(kind_rows[kind].name, json_text_at(item, "kind")))
        kind++;
    return kind;
}

bool sweep_goes_on(struct sweep *sweep)
{
    if (json_object_size(sweep->items) > SWEEP_ITEMS_MAX)
        sweep->limit = "50,000 watched files";
    else if (sweep->bytes > SWEEP_BYTES_MAX)
        sweep->limit = "128 MiB of watched files";
    else if (clock_ms() > sweep->deadline)
        sweep->limit = "two minutes";
    return !sweep->limit;
}

static void close_parent(struct sweep *sweep)
{
    if (sweep->open_path)
        fd_close(&sweep->open_fd);
    free(sweep->open_path);
    sweep->open_path = NULL;
}

int sweep_parent(struct sweep *sweep, const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    if (str_eq(parent, sweep->open_path) && sweep->open_fd >= 0)
        return sweep->open_fd;
    const char *below = sweep->open_path ? path_below(sweep->open_path, parent) : NULL;
    int folder = below ? dir_open_beneath(sweep->open_fd, below, err)
                       : trees_open(sweep->trees, parent, err);
    if (folder >= 0) {
        close_parent(sweep);
        sweep->open_path = str_dup(parent);
        sweep->open_fd = folder;
    }
    return folder;
}

json_t *sweep_add(struct sweep *sweep, enum kind kind, const char *path, const char *sign,
                  const struct stat *info, enum reach reach)
{
    OWNED char *key = item_key(kind, path);
    json_t *known = json_object_get(sweep->items, key);
    if (known && json_count_at(known, "reach") > reach)
        reach = (enum reach)json_count_at(known, "reach");
    json_t *item = json_pack("{s:s,s:o,s:o,s:i,s:I}", "kind", kind_rows[kind].name, "path",
                             bytes_string(path), "sign", bytes_string(sign), "reach", (int)reach,
                             "changed", (json_int_t)changed_us(info));
    json_object_set_new_nocheck(sweep->items, key, item);
    return item;
}

void sweep_trouble(struct sweep *sweep, const char *path, const struct err *err)
{
    if (err->cause == ENOENT || err->cause == ENOTDIR)
        return;
    /* The nearest thing that can be seen tells whether this is news. */
    struct stat info = {0};
    OWNED char *seen = str_dup(path);
    while (!trees_stat(sweep->trees, seen, &info) && trees_holding(sweep->trees, seen))
        *strrchr(seen, '/') = '\0';
    OWNED char *sign = str_fmt("%lld", (long long)changed_us(&info));
    bytes_set(sweep_add(sweep, KIND_UNEXAMINED, path, sign, &info, REACH_DIRECT), "why", err->text);
}

static void add_link(struct sweep *sweep, enum kind kind, const char *path, enum reach reach)
{
    struct err ignored;
    struct stat info;
    char target[PATH_MAX] = "";
    OWNED_FD int folder = trees_open_parent(sweep->trees, path, &ignored);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        readlinkat(folder, path_name(path), target, sizeof target - 1) < 0)
        return;
    OWNED char *sign = str_fmt("link %s", target);
    bytes_set(sweep_add(sweep, kind, path, sign, &info, reach), "link", target);
}

static bool is_plainly_real(struct sweep *sweep, const char *path)
{
    struct err ignored;
    struct stat info;
    if (strstr(path, "//") || strstr(path, "/./") || str_ends(path, "/") || str_ends(path, "."))
        return false;
    int folder = sweep_parent(sweep, path, &ignored);
    if (folder < 0)
        return false;
    if (fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return !S_ISLNK(info.st_mode);
}

char *sweep_resolve(struct sweep *sweep, enum kind kind, const char *path, enum reach *reach)
{
    struct err ignored; /* what we cannot follow, no program can */
    OWNED_STRS struct strs links = {0};
    if (!sweep_goes_on(sweep))
        return NULL;
    if (is_plainly_real(sweep, path))
        return str_dup(path);
    OWNED char *real = path_resolve(path, &links, &ignored);
    for (size_t i = 0; i < links.count; i++) {
        add_link(sweep, kind, links.items[i], *reach);
        *reach = REACH_INDIRECT;
    }
    return real && trees_holding(sweep->trees, real) ? str_dup(real) : NULL;
}

bool sweep_keep_copy(const struct sweep *sweep, const char *digest, const struct buf *content)
{
    struct err ignored;
    struct stat info;
    if (sweep->copies < 0)
        return false;
    if (fstatat(sweep->copies, digest, &info, 0) == 0 && (size_t)info.st_size == content->len)
        return true;
    if (!file_publish(sweep->copies, digest, content, 0600, &ignored))
        return false;
    strs_add(sweep->new_copies, digest);
    return true;
}

static json_t *add_content(struct sweep *sweep, enum kind kind, const char *path,
                           const struct stat *info, enum reach reach, const struct buf *content)
{
    struct digest digest = digest_buf(content);
    OWNED char *sign = str_fmt("%s%s", digest.hex, info->st_mode & 0111 ? " x" : "");
    json_t *item = sweep_add(sweep, kind, path, sign, info, reach);
    json_object_set_new(item, "mode", json_integer(info->st_mode & 0777));
    sweep->bytes += content->len;
    if (sweep_keep_copy(sweep, digest.hex, content))
        bytes_set(item, "copy", digest.hex);
    return item;
}

static json_t *add_file(struct sweep *sweep, enum kind kind, const char *path, enum reach reach,
                        struct buf *content)
{
    struct err err;
    struct stat info, around;
    int folder = sweep_parent(sweep, path, &err);
    if (folder < 0)
        sweep_trouble(sweep, path, &err);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(info.st_mode) || fstat(folder, &around) < 0)
        return NULL;
    *content = BUF_CAPPED(SWEEP_FILE_MAX);
    json_t *item;
    if (S_ISREG(info.st_mode) && info.st_size <= SWEEP_FILE_MAX &&
        file_read_beneath(folder, path_name(path), content, &err)) {
        item = add_content(sweep, kind, path, &info, reach, content);
    } else {
        OWNED char *sign =
            str_fmt("%lld %lld", (long long)info.st_size, (long long)changed_us(&info));
        item = sweep_add(sweep, kind, path, sign, &info, reach);
        buf_free(content);
    }
    /* Renaming a folder into place changes its ctime, and not that of its files. */
    const char *slash = strrchr(path, '/');
    while (slash > path && slash[-1] != '/')
        slash--;
    if (kind == KIND_HOOK || (kind == KIND_SETTINGS && *slash == '.'))
        json_object_set_new(item, "folder_changed", json_integer(changed_us(&around)));
    return item;
}

json_t *sweep_file(struct sweep *sweep, enum kind kind, const char *path, enum reach reach,
                   struct buf *content)
{
    OWNED_BUF struct buf unwanted = {0};
    OWNED char *real = sweep_resolve(sweep, kind, path, &reach);
    return real ? add_file(sweep, kind, real, reach, content ? content : &unwanted) : NULL;
}

bool sweep_list(struct sweep *sweep, const char *folder, struct strs *names)
{
    struct err err;
    OWNED char *inside = path_join(folder, ".");
    int dir = sweep_parent(sweep, inside, &err);
    if (dir >= 0 && dir_list(dir, names, &err))
        return true;
    sweep_trouble(sweep, folder, &err);
    return false;
}

char *sweep_pointer(const struct sweep *sweep, const char *file, const char *prefix)
{
    return trees_pointer(sweep->trees, sweep->layout, file, prefix, NULL);
}

void sweep_free(struct sweep *sweep)
{
    close_parent(sweep);
    strs_free(&sweep->env_files);
    json_release(&sweep->items);
    json_release(&sweep->places);
    json_release(&sweep->git_folders);
    json_release(&sweep->outside_git_folders);
    json_release(&sweep->work_trees);
    json_release(&sweep->global_hooks_paths);
}
