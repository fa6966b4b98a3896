#include "scratch/changes.h"

#include "policy/git_names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A few small trees that name each other many times can stand for billions of files. */
enum {
    CHANGES_MAX = 200000,
    ENTRIES_MAX = 50000000,
    PATH_BYTES_MAX = 4000,
    DEPTH_MAX = 128
};

struct walk {
    struct staging_repo *staging;
    struct changes *changes;
    bool is_trusted;
    struct buf path;
    int depth;
    size_t differences;
    uint64_t bytes;
};

struct item {
    const char *name;
    struct version version;
};

struct listing {
    git_tree *tree;
    struct item *items; /* names that differ only in case are neighbours */
    size_t count;
};

static void listing_free(struct listing *listing)
{
    git_tree_release(&listing->tree);
    free(listing->items);
}

static int by_name(const void *a, const void *b)
{
    const char *one = ((const struct item *)a)->name, *other = ((const struct item *)b)->name;
    int order = strcasecmp(one, other);
    return order ? order : strcmp(one, other);
}

static bool refuse(const struct walk *walk, const char *name, const char *why, struct err *err)
{
    err_refuse(err, "the path \"%.300s%.300s\": %s", buf_str(&walk->path), name, why);
    return err_hint(err, "Remove or rename it, also from the commits that have it.");
}

static bool refuse_size(struct err *err)
{
    err_refuse(err, "changes that pass the limit of %d files or %d MiB", CHANGES_MAX,
               STAGING_BYTES_MAX >> 20);
    return err_hint(err, "Have git ignore what was generated or downloaded.");
}

static bool list(struct walk *walk, const git_oid *id, struct listing *listing, struct err *err)
{
    if (!changes_load_tree(walk->staging, id, &listing->tree, err))
        return false;
    listing->count = listing->tree ? git2.git_tree_entrycount(listing->tree) : 0;
    listing->items = mem_resize(NULL, listing->count + 1, sizeof *listing->items);
    for (size_t i = 0; i < listing->count; i++) {
        const git_tree_entry *entry = git2.git_tree_entry_byindex(listing->tree, i);
        listing->items[i] =
            (struct item){git2.git_tree_entry_name(entry),
                          {git2.git_tree_entry_filemode(entry), *git2.git_tree_entry_id(entry)}};
    }
    qsort(listing->items, listing->count, sizeof *listing->items, by_name);
    walk->staging->entries_seen += listing->count + 1;
    return walk->staging->entries_seen <= ENTRIES_MAX || refuse_size(err);
}

/* Where case is ignored, a link `a` beside a folder `A` sends that folder's files elsewhere. */
static bool check_neighbours(const struct walk *walk, const struct listing *listing,
                             struct err *err)
{
    bool has_link = false, has_folder = false;
    for (size_t i = 0; i < listing->count; i++) {
        const struct item *item = &listing->items[i];
        bool is_twin = i && strcasecmp(item[-1].name, item->name) == 0;
        if (is_twin && str_eq(item[-1].name, item->name))
            return refuse(walk, item->name, "its folder lists it twice", err);
        has_link = (is_twin && has_link) || item->version.mode == GIT_FILEMODE_LINK;
        has_folder = (is_twin && has_folder) || item->version.mode == GIT_FILEMODE_TREE ||
                     item->version.mode == GIT_FILEMODE_COMMIT;
        if (has_link && has_folder)
            return refuse(walk, item->name, "a link and a folder differ only in case", err);
    }
    return true;
}

static bool check_new(struct walk *walk, const char *name, const struct version *version,
                      struct err *err)
{
    bool is_link = version->mode == GIT_FILEMODE_LINK;
    const char *fault = git_name_problem(name, strlen(name), is_link);
    if (fault)
        return refuse(walk, name, fault, err);
    if (walk->depth > DEPTH_MAX || walk->path.len + strlen(name) > PATH_BYTES_MAX)
        return refuse(walk, name, "it is too long, or too deep", err);
    if (!is_link && !version_is_file(version))
        return true;
    size_t size;
    git_object_t type;
    if (git2.git_odb_read_header(&size, &type, walk->staging->objects, &version->id) < 0 ||
        type != GIT_OBJECT_BLOB) {
        refuse(walk, name, "its content is missing", err);
        err->cause = ENOENT;
        return false;
    }
    if (is_link && (!size || size > PATH_BYTES_MAX))
        return refuse(walk, name, "it is a link to no possible path", err);
    walk->bytes += size;
    return walk->bytes <= STAGING_BYTES_MAX || refuse_size(err);
}

static bool compare(struct walk *walk, const git_oid *before, const git_oid *after,
                    struct err *err);

static bool compare_entry(struct walk *walk, const char *name, struct version before,
                          struct version after, struct err *err)
{
    if (version_same(&before, &after))
        return true;
    if (!walk->is_trusted && ++walk->differences > CHANGES_MAX)
        return refuse_size(err);
    if (!walk->is_trusted && after.mode && !check_new(walk, name, &after, err))
        return false;
    struct version none = {0};
    bool was_folder = before.mode == GIT_FILEMODE_TREE, is_folder = after.mode == GIT_FILEMODE_TREE;
    size_t length = walk->path.len;
    buf_add(&walk->path, name);
    if ((before.mode && !was_folder) || (after.mode && !is_folder))
        changes_add(walk->changes, walk->path.data, was_folder ? none : before,
                    is_folder ? none : after);
    buf_add_char(&walk->path, '/');
    walk->depth++;
    bool ok = (!was_folder && !is_folder) || compare(walk, was_folder ? &before.id : &none.id,
                                                     is_folder ? &after.id : &none.id, err);
    walk->depth--;
    buf_truncate(&walk->path, length);
    return ok;
}

static bool compare(struct walk *walk, const git_oid *before, const git_oid *after, struct err *err)
{
    CLEANUP(listing_free) struct listing old = {0};
    CLEANUP(listing_free) struct listing new = {0};
    if (!list(walk, before, &old, err) || !list(walk, after, &new, err) ||
        (!walk->is_trusted && !check_neighbours(walk, &new, err)))
        return false;
    struct version none = {0};
    for (size_t i = 0, j = 0; i < old.count || j < new.count;) {
        int order = i == old.count   ? 1
                    : j == new.count ? -1
                                     : by_name(&old.items[i], &new.items[j]);
        if (!compare_entry(walk, order < 0 ? old.items[i].name : new.items[j].name,
                           order <= 0 ? old.items[i].version : none,
                           order >= 0 ? new.items[j].version : none, err))
            return false;
        i += order <= 0;
        j += order >= 0;
    }
    return true;
}

static bool walk_trees(struct walk walk, const git_oid *before, const git_oid *after,
                       struct err *err)
{
    bool ok = oid_same(before, after) || compare(&walk, before, after, err);
    buf_free(&walk.path);
    changes_sort(walk.changes);
    return ok;
}

bool changes_between(struct staging_repo *staging, const git_oid *before, const git_oid *after,
                     struct changes *changes, struct err *err)
{
    return walk_trees((struct walk){.staging = staging, .changes = changes}, before, after, err);
}

bool changes_between_own(struct staging_repo *staging, const git_oid *before, const git_oid *after,
                         struct changes *changes, struct err *err)
{
    return walk_trees((struct walk){staging, changes, .is_trusted = true}, before, after, err);
}
