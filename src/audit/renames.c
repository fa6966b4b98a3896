#include "audit/renames.h"

#include "base/path.h"

#include <string.h>

/* An inode's number is soon used again, so the sweep also notes when the repository was made. */
static bool is_same_repository(json_t *before, json_t *now)
{
    if (!before || !now || !json_equal(json_at(before, "sign"), json_at(now, "sign")))
        return false;
    return !json_at(before, "made") || json_equal(json_at(before, "made"), json_at(now, "made"));
}

/* {old work tree: new one} */
static json_t *find_moves(const struct baseline *baseline, const struct audit_scan *scan)
{
    OWNED_JSON json_t *gone = json_object();
    json_t *moves = json_object(), *item;
    const char *key;
    json_object_foreach (baseline->items, key, item)
        if (audit_item_kind(item) == KIND_REPOSITORY &&
            !is_same_repository(item, json_object_get(scan->items, key)))
            json_object_set(gone, json_text_at(item, "sign"), item);
    if (!json_object_size(gone))
        return moves;
    json_object_foreach (scan->items, key, item) {
        json_t *before = json_object_get(gone, json_text_at(item, "sign"));
        if (audit_item_kind(item) != KIND_REPOSITORY || !is_same_repository(before, item))
            continue;
        OWNED char *from = path_parent(json_text_at(before, "path"));
        OWNED char *to = path_parent(json_text_at(item, "path"));
        struct stat info;
        /* If the work tree stayed behind, only .git moved, and the files are not the same ones. */
        OWNED char *git = path_join(from, ".git");
        if (!roots_stat(scan->roots, from, &info) || roots_stat(scan->roots, git, &info))
            json_bytes_set(moves, from, to);
    }
    return moves;
}

/* Where the path is now, by the innermost move that holds it; NULL if there is none. */
static char *moved(json_t *moves, const char *path)
{
    OWNED char *folder = str_dup(path);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder, '/')) {
        *end = '\0';
        const char *to = json_string_value(json_object_get(moves, folder));
        if (to)
            return str_fmt("%s%s", to, path + strlen(folder));
    }
    return NULL;
}

/* Returns a copy of value with the paths in it moved. Items are shared, so none is changed. */
static json_t *with_moved_paths(json_t *moves, json_t *value)
{
    json_t *copy = json_copy(value), *member;
    const char *name;
    size_t i;
    json_array_foreach (value, i, member)
        json_array_set_new(copy, i, with_moved_paths(moves, member));
    json_object_foreach (value, name, member) {
        bool is_path = (str_eq(name, "path") || str_eq(name, "checkout")) && json_is_string(member);
        OWNED char *path = is_path ? moved(moves, json_string_value(member)) : NULL;
        json_object_set_new_nocheck(
            copy, name, path ? json_bytes_string(path) : with_moved_paths(moves, member));
    }
    return copy;
}

/* Its keys are, or start with, paths. */
static void move_members(json_t *moves, json_t *object)
{
    OWNED_JSON json_t *arrived = json_object();
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        OWNED char *new_key = moved(moves, key);
        if (!new_key)
            continue;
        json_object_set_new_nocheck(arrived, new_key, with_moved_paths(moves, value));
        json_object_del(object, key);
    }
    json_object_update(object, arrived);
}

void renames_follow(struct baseline *baseline, const struct audit_scan *scan)
{
    OWNED_JSON json_t *moves = find_moves(baseline, scan);
    if (!json_object_size(moves))
        return;
    move_members(moves, baseline->items);
    move_members(moves, baseline->unaccepted);
    move_members(moves, baseline->item_folders);
    OWNED_JSON json_t *commits = with_moved_paths(moves, baseline->commits);
    json_array_clear(baseline->commits);
    json_array_extend(baseline->commits, commits);
}
