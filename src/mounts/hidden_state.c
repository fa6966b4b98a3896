/* Remembers which files were hidden or filtered. */
#include "mounts/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define KIND "hidden"

enum {
    SEARCH_DEPTH_MAX = 64,
    NAMED_MAX = 20
};

char *mount_inode_of(const char *path)
{
    struct stat info = {0};
    (void)lstat(path, &info);
    return str_fmt("%llu", (unsigned long long)info.st_ino);
}

static bool load_one(const char *path, struct strs *list, struct err *err)
{
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, err);
    if (lstat(path, &info) == 0) {
        if (str_eq(real, path) && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) &&
            !strs_has(list, path))
            strs_add(list, path);
        return true;
    }
    if (errno != EACCES)
        return true;
    err_refuse(err, "to start: %s has to be hidden, and a folder above it cannot be entered", path);
    return err_hint(err, "Give yourself access to that folder again.");
}

/* moved has "INODE/NAME" of hidden files whose folders are no longer where they were. A folder that
 * cannot be searched may hold one, so it is hidden whole. */
static void search(const char *path, int depth, const struct strs *moved, struct strs *hidden)
{
    struct err err;
    OWNED char *inode = mount_inode_of(path);
    OWNED_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 && (errno == ENOTDIR || errno == ELOOP || errno == ENOENT))
        return;
    if (folder < 0 || depth > SEARCH_DEPTH_MAX || !dir_list(folder, &names, &err)) {
        (void)load_one(path, hidden, &err);
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        OWNED char *key = path_join(inode, names.items[i]);
        if (strs_has(moved, key))
            (void)load_one(inner, hidden, &err);
        else
            search(inner, depth + 1, moved, hidden);
    }
}

static bool load_list(const struct layout *layout, json_t *stored, const char *member,
                      struct strs *list, struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_STRS struct strs moved = {0};
    json_to_strs(json_at(stored, member), &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        if (!layout_is_exposed(layout, path))
            continue;
        if (!load_one(path, list, err))
            return false;
        OWNED char *parent = path_parent(path);
        OWNED char *inode = mount_inode_of(parent);
        const char *was = json_string_value(json_object_get(json_at(stored, "folders"), parent));
        if (was && !str_eq(was, inode))
            strs_keep(&moved, path_join(was, path_name(path)));
    }
    if (moved.count)
        search(layout->workspace, 0, &moved, list);
    return true;
}

/* *stored is NULL if there is none for these settings. */
static bool load(const struct layout *layout, json_t **stored, struct err *err)
{
    OWNED_JSON json_t *patterns = json_text(layout->config->text[SET_HIDE]);
    if (!state_load(KIND, state_key(layout->workspace).text, stored, err))
        return false;
    if (!json_equal(json_object_get(*stored, "patterns"), patterns) ||
        !str_eq(json_text_at(*stored, "revealed"), config_text(layout->config, SET_REVEAL)))
        json_release(stored);
    return true;
}

bool hidden_state_load(const struct layout *layout, struct strs *hidden, struct strs *filtered,
                       struct err *err)
{
    OWNED_JSON json_t *stored = NULL;
    return load(layout, &stored, err) && load_list(layout, stored, "paths", hidden, err) &&
           load_list(layout, stored, "filtered", filtered, err);
}

static void print_new_files(const struct layout *layout, json_t *before, const struct strs *paths,
                            const char *how)
{
    OWNED_STRS struct strs known = {0};
    OWNED_BUF struct buf names = {0};
    size_t count = 0;
    json_to_strs(before, &known);
    for (size_t i = 0; i < paths->count; i++)
        if (mount_scan_is_work(layout, paths->items[i]) && !strs_has(&known, paths->items[i]) &&
            ++count <= NAMED_MAX)
            buf_addf(&names, "%s%s", names.len ? ", " : "",
                     path_below(layout->projects, paths->items[i]));
    if (count > NAMED_MAX)
        buf_addf(&names, " and %zu more, which `sandbox doctor` lists", count - NAMED_MAX);
    if (count)
        log_note("these work files read %s inside: %s; `sandbox config add SANDBOX_REVEAL PATTERN` "
                 "lets one through",
                 how, names.data);
}

/* In the projects folder, mounts keep these folders from being renamed. */
static void note_folders(const struct layout *layout, const struct strs *paths, json_t *folders)
{
    for (size_t i = 0; i < paths->count; i++) {
        OWNED char *parent = path_parent(paths->items[i]);
        OWNED char *inode = mount_inode_of(parent);
        if (!mount_scan_is_work(layout, parent))
            json_object_set_new(folders, parent, json_string(inode));
    }
}

bool hidden_state_save(const struct layout *layout, const struct mount_scan *scan, struct err *err)
{
    OWNED_JSON json_t *before = NULL;
    if (!scan->hidden.count && !scan->filtered.count) {
        state_delete(KIND, state_key(layout->workspace).text);
        return true;
    }
    if (!load(layout, &before, err))
        return false;
    print_new_files(layout, json_at(before, "paths"), &scan->hidden, "as empty");
    print_new_files(layout, json_at(before, "filtered"), &scan->filtered, "without their secrets");
    json_t *folders = json_object();
    note_folders(layout, &scan->hidden, folders);
    note_folders(layout, &scan->filtered, folders);
    OWNED_JSON json_t *stored = json_pack(
        "{s:o,s:o,s:o,s:o,s:o}", "patterns", json_text(layout->config->text[SET_HIDE]), "revealed",
        json_text(config_text(layout->config, SET_REVEAL)), "paths", json_from_strs(&scan->hidden),
        "filtered", json_from_strs(&scan->filtered), "folders", folders);
    json_object_del(before, "version");
    return json_equal(before, stored) ||
           state_save(KIND, state_key(layout->workspace).text, stored, err);
}

void mount_state_delete(const struct layout *layout)
{
    state_delete(KIND, state_key(layout->workspace).text);
    private_copies_delete(layout);
}
