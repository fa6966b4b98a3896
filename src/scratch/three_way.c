#include "scratch/three_way.h"

#include <string.h>

#define EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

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
    size_t added = 0, copies = 0, twins = 0;
    for (size_t i = 0; i < side->count; i++) {
        const struct change *change = &side->items[i];
        added += !change->before.mode;
        copies += !change->before.mode && oid_same(&change->after.id, &deleted->before.id);
        twins += !change->after.mode && oid_same(&change->before.id, &deleted->before.id);
    }
    return added &&
           (copies != 1 || twins != 1 || str_eq(oid_text(&deleted->before.id).text, EMPTY_BLOB));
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

static bool adds_files(const struct changes *side)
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
    struct err unknown;
    bool other_adds = adds_files(other);
    for (size_t i = 0; i < side->count; i++) {
        const struct change *change = &side->items[i];
        const struct change *also = changes_at(other, change->path);
        bool is_uncertain;
        if (!also)
            is_uncertain =
                !change->before.mode && other_adds &&
                is_in_removed_folder(staging, ancestor, other_tree, change->path, &unknown);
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
