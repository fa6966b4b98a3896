#include "scratch/changes.h"

#include <stdlib.h>
#include <string.h>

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
