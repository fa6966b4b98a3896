#include "scratch/changes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

enum {
    /* A few small trees that name each other many times can stand for billions of files. */
    CHANGES_MAX = 200000,
    ENTRIES_MAX = 50000000,
    PATH_BYTES_MAX = 4000,
    DEPTH_MAX = 128,
};

bool version_same(const struct version *a, const struct version *b)
{
    return a->mode == b->mode && (!a->mode || oid_same(&a->id, &b->id));
}

bool version_is_file(const struct version *version)
{
    return version->mode == GIT_FILEMODE_BLOB || version->mode == GIT_FILEMODE_BLOB_EXECUTABLE;
}

void changes_add(struct changes *changes, const char *path, struct version before,
                 struct version after)
{
    if (changes->count == changes->room) {
        changes->room = 2 * changes->room + 16;
        changes->items = mem_resize(changes->items, changes->room, sizeof *changes->items);
    }
    changes->items[changes->count++] = (struct change){str_dup(path), before, after};
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_sort(struct changes *changes)
{
    if (changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, by_path);
}

const struct change *changes_at(const struct changes *sorted, const char *path)
{
    struct change key = {.path = (char *)path};
    return sorted->count ? bsearch(&key, sorted->items, sorted->count, sizeof key, by_path) : NULL;
}

void changes_release(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    *changes = (struct changes){0};
}

bool changes_load_tree(const struct staging_repo *staging, const git_oid *id, git_tree **tree,
                       struct err *err)
{
    return oid_is_none(id) ||
           git_ok(git2.git_tree_lookup(tree, staging->own, id), err, "reading a tree");
}

bool changes_tree_version(const struct staging_repo *staging, const git_oid *tree, const char *path,
                          struct version *version, struct err *err)
{
    OWNED_GIT(git_tree) *top = NULL;
    OWNED_GIT(git_tree_entry) *entry = NULL;
    *version = (struct version){0};
    if (!changes_load_tree(staging, tree, &top, err))
        return false;
    if (top && git2.git_tree_entry_bypath(&entry, top, path) == 0)
        *version =
            (struct version){git2.git_tree_entry_filemode(entry), *git2.git_tree_entry_id(entry)};
    return true;
}

/* The changes below one folder, whose path with its slash is `skip` bytes long. */
struct span {
    const struct change *first, *end;
    size_t skip;
};

static bool build(const struct staging_repo *staging, const git_oid *tree, struct span span,
                  git_oid *result, struct err *err);

/* Taking a file away leaves a folder of that name alone, and the other way round. */
static bool set_entry(git_treebuilder *builder, const char *name, const struct version *version,
                      bool as_folder, struct err *err)
{
    if (version->mode)
        return git_ok(git2.git_treebuilder_insert(NULL, builder, name, &version->id, version->mode),
                      err, name);
    const git_tree_entry *entry = git2.git_treebuilder_get(builder, name);
    return !entry || (git2.git_tree_entry_filemode(entry) == GIT_FILEMODE_TREE) != as_folder ||
           git_ok(git2.git_treebuilder_remove(builder, name), err, name);
}

static bool build_folder(const struct staging_repo *staging, git_treebuilder *builder,
                         const char *name, struct span span, struct err *err)
{
    const git_tree_entry *entry = git2.git_treebuilder_get(builder, name);
    bool exists = entry && git2.git_tree_entry_filemode(entry) == GIT_FILEMODE_TREE;
    struct version folder = {0};
    if (!build(staging, exists ? git2.git_tree_entry_id(entry) : &(git_oid){0}, span, &folder.id,
               err))
        return false;
    folder.mode = oid_is_none(&folder.id) ? 0 : GIT_FILEMODE_TREE;
    return set_entry(builder, name, &folder, true, err);
}

/* An empty folder gives zeros, but for the top one. */
static bool build(const struct staging_repo *staging, const git_oid *tree, struct span span,
                  git_oid *result, struct err *err)
{
    OWNED_GIT(git_tree) *source = NULL;
    OWNED_GIT(git_treebuilder) *builder = NULL;
    if (!changes_load_tree(staging, tree, &source, err) ||
        !git_ok(git2.git_treebuilder_new(&builder, staging->own, source), err, "building a tree"))
        return false;
    for (const struct change *at = span.first; at < span.end;) {
        const char *rest = at->path + span.skip;
        size_t length = strcspn(rest, "/");
        OWNED char *name = str_ndup(rest, length);
        struct span inner = {at, at + 1, span.skip + length + 1};
        while (rest[length] && inner.end < span.end &&
               strncmp(inner.end->path, at->path, inner.skip) == 0)
            inner.end++;
        if (rest[length] ? !build_folder(staging, builder, name, inner, err)
                         : !set_entry(builder, name, &at->after, false, err))
            return false;
        at = inner.end;
    }
    *result = (git_oid){0};
    return (span.skip && !git2.git_treebuilder_entrycount(builder)) ||
           git_ok(git2.git_treebuilder_write(result, builder), err, "writing a tree");
}

bool changes_apply(const struct staging_repo *staging, const git_oid *tree,
                   const struct changes *sorted, git_oid *result, struct err *err)
{
    if (!sorted->count && !oid_is_none(tree)) {
        *result = *tree;
        return true;
    }
    struct span all = {sorted->items, sorted->count ? sorted->items + sorted->count : sorted->items,
                       0};
    return build(staging, tree, all, result, err);
}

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

bool version_merge(const struct staging_repo *staging, const char *path, const struct version *from,
                   const struct version *to, struct version *version)
{
    if (!version_is_file(from) || !version_is_file(to) || !version_is_file(version))
        return false;
    git_index_entry ancestor = {.mode = from->mode, .id = from->id, .path = path},
                    ours = {.mode = to->mode, .id = to->id, .path = path},
                    theirs = {.mode = version->mode, .id = version->id, .path = path};
    git_merge_file_result result = {0};
    struct version merged;
    bool ok = git2.git_merge_file_from_index(&result, staging->own, &ancestor, &ours, &theirs,
                                             NULL) == 0 &&
              result.automergeable &&
              git2.git_odb_write(&merged.id, staging->objects, result.ptr ? result.ptr : "",
                                 result.len, GIT_OBJECT_BLOB) == 0;
    merged.mode = (git_filemode_t)result.mode;
    if (ok)
        *version = merged;
    git2.git_merge_file_result_free(&result);
    return ok;
}

static void list_conflicts(git_index *index, struct strs *paths)
{
    for (size_t i = 0; i < git2.git_index_entrycount(index); i++) {
        const git_index_entry *entry = git2.git_index_get_byindex(index, i);
        if (GIT_INDEX_ENTRY_STAGE(entry) &&
            !(paths->count && str_eq(paths->items[paths->count - 1], entry->path)))
            strs_add(paths, entry->path);
    }
}

bool three_way_merge(const struct staging_repo *staging, const struct sides *sides, git_oid *result,
                     struct strs *conflicts, struct err *err)
{
    OWNED_GIT(git_tree) *ancestor = NULL;
    OWNED_GIT(git_tree) *ours = NULL;
    OWNED_GIT(git_tree) *theirs = NULL;
    OWNED_GIT(git_index) *index = NULL;
    if (oid_same(&sides->ancestor, &sides->ours) || oid_same(&sides->ours, &sides->theirs)) {
        *result = sides->theirs;
        return true;
    }
    if (!changes_load_tree(staging, &sides->ancestor, &ancestor, err) ||
        !changes_load_tree(staging, &sides->ours, &ours, err) ||
        !changes_load_tree(staging, &sides->theirs, &theirs, err))
        return false;
    if (!git_ok(git2.git_merge_trees(&index, staging->own, ancestor, ours, theirs, NULL), err,
                "merging"))
        return false;
    list_conflicts(index, conflicts);
    return conflicts->count ||
           git_ok(git2.git_index_write_tree_to(result, index, staging->own), err, "merging");
}

bool three_way_is_contained(const struct staging_repo *staging, const git_oid *from,
                            const git_oid *to, const git_oid *in, struct err *err)
{
    struct sides sides;
    git_oid tree;
    OWNED_STRS struct strs conflicts = {0};
    if (!staging_tree_of(staging, from, &sides.ancestor, err) ||
        !staging_tree_of(staging, in, &sides.ours, err) ||
        !staging_tree_of(staging, to, &sides.theirs, err))
        return false;
    return three_way_merge(staging, &sides, &tree, &conflicts, err) && !conflicts.count &&
           oid_same(&tree, &sides.ours);
}

/* The two measure likeness differently, so they agree only on a file that moved unchanged. */
static bool may_be_renamed(const struct changes *side, const struct change *deleted)
{
    size_t added = 0, copies = 0, deleted_copies = 0;
    for (size_t i = 0; i < side->count; i++) {
        const struct change *change = &side->items[i];
        added += !change->before.mode;
        copies += !change->before.mode && oid_same(&change->after.id, &deleted->before.id);
        deleted_copies += !change->after.mode && oid_same(&change->before.id, &deleted->before.id);
    }
    return added && (copies != 1 || deleted_copies != 1 ||
                     str_eq(oid_text(&deleted->before.id).text, EMPTY_BLOB));
}

static bool has_merge_driver(const struct staging_repo *staging, const char *path)
{
    const char *driver = NULL;
    if (git2.git_attr_get(&driver, staging->host, 0, path, "merge") < 0)
        return true;
    git_attr_value_t kind = git2.git_attr_value(driver);
    if (kind == GIT_ATTR_VALUE_UNSPECIFIED)
        return repo_config_find(&staging->config, "merge.default") != NULL;
    return kind == GIT_ATTR_VALUE_FALSE ||
           (kind == GIT_ATTR_VALUE_STRING && !str_eq(driver, "text"));
}

/* git moves a new file along with a folder that the other side has renamed. */
static bool is_in_removed_folder(const struct staging_repo *staging, const git_oid *ancestor,
                                 const git_oid *other, const char *path, struct err *err)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        OWNED char *folder = str_ndup(path, (size_t)(slash - path));
        struct version then, now;
        if (!changes_tree_version(staging, ancestor, folder, &then, err) ||
            !changes_tree_version(staging, other, folder, &now, err))
            return true;
        if (then.mode == GIT_FILEMODE_TREE && now.mode != GIT_FILEMODE_TREE)
            return true;
    }
    return false;
}

bool changes_have_new_files(const struct changes *side)
{
    for (size_t i = 0; i < side->count; i++)
        if (!side->items[i].before.mode)
            return true;
    return false;
}

static void list_side(const struct staging_repo *staging, const git_oid *ancestor,
                      const git_oid *other_tree, const struct changes *side,
                      const struct changes *other, struct strs *paths)
{
    bool other_adds = changes_have_new_files(other);
    for (size_t i = 0; i < side->count; i++) {
        const struct change *change = &side->items[i];
        const struct change *also = changes_at(other, change->path);
        bool is_uncertain;
        if (!also)
            is_uncertain =
                !change->before.mode && other_adds &&
                is_in_removed_folder(staging, ancestor, other_tree, change->path, ERR_IGNORED);
        else if (!change->after.mode)
            is_uncertain = may_be_renamed(side, change);
        else
            is_uncertain = !version_same(&change->after, &also->after) &&
                           has_merge_driver(staging, change->path);
        if (is_uncertain && !strs_has(paths, change->path))
            strs_add(paths, change->path);
    }
}

bool three_way_list_uncertain(struct staging_repo *staging, const struct sides *sides,
                              struct strs *paths, struct err *err)
{
    OWNED_CHANGES struct changes ours = {0};
    OWNED_CHANGES struct changes theirs = {0};
    if (!changes_between_own(staging, &sides->ancestor, &sides->ours, &ours, err) ||
        !changes_between_own(staging, &sides->ancestor, &sides->theirs, &theirs, err))
        return false;
    /* What both have done alike is neither's change. */
    if (oid_same(&sides->ours, &sides->theirs))
        return true;
    list_side(staging, &sides->ancestor, &sides->theirs, &ours, &theirs, paths);
    list_side(staging, &sides->ancestor, &sides->ours, &theirs, &ours, paths);
    return true;
}
