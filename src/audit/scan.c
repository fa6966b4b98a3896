#include "audit/scan.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *audit_item_key(enum audit_kind kind, const char *path)
{
    return str_fmt("%s %s", path, audit_kinds[kind].name);
}

enum audit_kind audit_item_kind(json_t *item)
{
    enum audit_kind kind = 0;
    while (kind < KIND_UNEXAMINED && !str_eq(audit_kinds[kind].name, json_text_at(item, "kind")))
        kind++;
    return kind;
}

bool audit_scan_within_limits(struct audit_scan *scan)
{
    if (json_object_size(scan->items) > AUDIT_ITEMS_MAX)
        scan->limit = "50,000 watched files";
    else if (scan->bytes > AUDIT_BYTES_MAX)
        scan->limit = "128 MiB of watched files";
    else if (clock_ms() > scan->deadline)
        scan->limit = "two minutes";
    return !scan->limit;
}

static void close_parent(struct audit_scan *scan)
{
    if (scan->open_path)
        fd_close(&scan->open_fd);
    free(scan->open_path);
    scan->open_path = NULL;
}

int audit_scan_parent(struct audit_scan *scan, const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    if (str_eq(parent, scan->open_path) && scan->open_fd >= 0)
        return scan->open_fd;
    const char *below = scan->open_path ? path_below(scan->open_path, parent) : NULL;
    int folder =
        below ? dir_open_beneath(scan->open_fd, below, err) : roots_open(scan->roots, parent, err);
    if (folder >= 0) {
        close_parent(scan);
        scan->open_path = str_dup(parent);
        scan->open_fd = folder;
    }
    return folder;
}

json_t *audit_scan_add(struct audit_scan *scan, enum audit_kind kind, const char *path,
                       const char *signature, const struct stat *info, enum found_by found_by)
{
    OWNED char *key = audit_item_key(kind, path);
    json_t *known = json_object_get(scan->items, key);
    if (known && json_count_at(known, "reach") > found_by)
        found_by = (enum found_by)json_count_at(known, "reach");
    json_t *item = json_pack("{s:s,s:o,s:o,s:i,s:I}", "kind", audit_kinds[kind].name, "path",
                             json_bytes_string(path), "sign", json_bytes_string(signature), "reach",
                             (int)found_by, "changed", (json_int_t)roots_ctime_us(info));
    json_object_set_new_nocheck(scan->items, key, item);
    return item;
}

void audit_scan_add_error(struct audit_scan *scan, const char *path, const struct err *err)
{
    if (err->cause == ENOENT || err->cause == ENOTDIR)
        return;
    /* The nearest thing that can be seen tells whether this is news. */
    struct stat info = {0};
    OWNED char *seen = str_dup(path);
    while (!roots_stat(scan->roots, seen, &info) && roots_find(scan->roots, seen))
        *strrchr(seen, '/') = '\0';
    OWNED char *signature = str_fmt("%lld", (long long)roots_ctime_us(&info));
    json_bytes_set(audit_scan_add(scan, KIND_UNEXAMINED, path, signature, &info, FOUND_DIRECT),
                   "why", err->text);
}

static void add_link(struct audit_scan *scan, enum audit_kind kind, const char *path,
                     enum found_by found_by)
{
    struct err ignored;
    struct stat info;
    char target[PATH_MAX] = "";
    OWNED_FD int folder = roots_open_parent(scan->roots, path, &ignored);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        readlinkat(folder, path_name(path), target, sizeof target - 1) < 0)
        return;
    OWNED char *signature = str_fmt("link %s", target);
    json_bytes_set(audit_scan_add(scan, kind, path, signature, &info, found_by), "link", target);
}

static bool is_plainly_real(struct audit_scan *scan, const char *path)
{
    struct err ignored;
    struct stat info;
    if (strstr(path, "//") || strstr(path, "/./") || str_ends(path, "/") || str_ends(path, "."))
        return false;
    int folder = audit_scan_parent(scan, path, &ignored);
    if (folder < 0)
        return false;
    if (fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return !S_ISLNK(info.st_mode);
}

char *audit_scan_resolve(struct audit_scan *scan, enum audit_kind kind, const char *path,
                         enum found_by *found_by)
{
    struct err ignored; /* what we cannot follow, no program can */
    OWNED_STRS struct strs links = {0};
    if (!audit_scan_within_limits(scan))
        return NULL;
    if (is_plainly_real(scan, path))
        return str_dup(path);
    OWNED char *real = path_resolve(path, &links, &ignored);
    for (size_t i = 0; i < links.count; i++) {
        add_link(scan, kind, links.items[i], *found_by);
        *found_by = FOUND_INDIRECT;
    }
    return real && roots_find(scan->roots, real) ? str_dup(real) : NULL;
}

bool audit_scan_keep_copy(const struct audit_scan *scan, const char *digest,
                          const struct buf *content)
{
    struct err ignored;
    struct stat info;
    if (scan->copies < 0)
        return false;
    if (fstatat(scan->copies, digest, &info, 0) == 0 && (size_t)info.st_size == content->len)
        return true;
    if (!file_publish(scan->copies, digest, content, 0600, &ignored))
        return false;
    strs_add(scan->new_copies, digest);
    return true;
}

static json_t *add_content(struct audit_scan *scan, enum audit_kind kind, const char *path,
                           const struct stat *info, enum found_by found_by,
                           const struct buf *content)
{
    struct digest digest = digest_buf(content);
    OWNED char *signature = str_fmt("%s%s", digest.hex, info->st_mode & 0111 ? " x" : "");
    json_t *item = audit_scan_add(scan, kind, path, signature, info, found_by);
    json_object_set_new(item, "mode", json_integer(info->st_mode & 0777));
    scan->bytes += content->len;
    if (audit_scan_keep_copy(scan, digest.hex, content))
        json_bytes_set(item, "copy", digest.hex);
    return item;
}

static json_t *add_file(struct audit_scan *scan, enum audit_kind kind, const char *path,
                        enum found_by found_by, struct buf *content)
{
    struct err err;
    struct stat info, around;
    int folder = audit_scan_parent(scan, path, &err);
    if (folder < 0)
        audit_scan_add_error(scan, path, &err);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(info.st_mode) || fstat(folder, &around) < 0)
        return NULL;
    *content = BUF_CAPPED(AUDIT_FILE_MAX);
    json_t *item;
    if (S_ISREG(info.st_mode) && info.st_size <= AUDIT_FILE_MAX &&
        file_read_beneath(folder, path_name(path), content, &err)) {
        item = add_content(scan, kind, path, &info, found_by, content);
    } else {
        OWNED char *signature =
            str_fmt("%lld %lld", (long long)info.st_size, (long long)roots_ctime_us(&info));
        item = audit_scan_add(scan, kind, path, signature, &info, found_by);
        buf_free(content);
    }
    /* Renaming a folder into place changes its ctime, and not that of its files. */
    const char *slash = strrchr(path, '/');
    while (slash > path && slash[-1] != '/')
        slash--;
    if (kind == KIND_HOOK || (kind == KIND_SETTINGS && *slash == '.'))
        json_object_set_new(item, "folder_changed", json_integer(roots_ctime_us(&around)));
    return item;
}

json_t *audit_scan_file(struct audit_scan *scan, enum audit_kind kind, const char *path,
                        enum found_by found_by, struct buf *content)
{
    OWNED_BUF struct buf unwanted = {0};
    OWNED char *real = audit_scan_resolve(scan, kind, path, &found_by);
    return real ? add_file(scan, kind, real, found_by, content ? content : &unwanted) : NULL;
}

bool audit_scan_list(struct audit_scan *scan, const char *folder, struct strs *names)
{
    struct err err;
    OWNED char *inside = path_join(folder, ".");
    int dir = audit_scan_parent(scan, inside, &err);
    if (dir >= 0 && dir_list(dir, names, &err))
        return true;
    audit_scan_add_error(scan, folder, &err);
    return false;
}

char *audit_scan_pointer(const struct audit_scan *scan, const char *file, const char *prefix)
{
    return roots_pointer(scan->roots, scan->layout, file, prefix, NULL);
}

void audit_scan_free(struct audit_scan *scan)
{
    close_parent(scan);
    strs_free(&scan->env_files);
    json_release(&scan->items);
    json_release(&scan->item_folders);
    json_release(&scan->git_folders);
    json_release(&scan->outside_git_folders);
    json_release(&scan->work_trees);
    json_release(&scan->global_hooks_paths);
}
