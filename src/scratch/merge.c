#include "scratch/merge.h"

#include "scratch/history.h"
#include "scratch/replay.h"
#include "scratch/worktree.h"

struct sides {
    git_oid ancestor, ours, theirs; /* trees */
};

static void list_conflicts(git_index *index, struct strs *paths)
{
    for (size_t i = 0; i < git2.git_index_entrycount(index); i++) {
        const git_index_entry *entry = git2.git_index_get_byindex(index, i);
        if (GIT_INDEX_ENTRY_STAGE(entry) &&
            !(paths->count && str_eq(paths->items[paths->count - 1], entry->path)))
            strs_add(paths, entry->path);
    }
}

/* In memory, and in the store. */
static bool merge_trees(const struct depot *depot, const struct sides *sides, git_oid *result,
                        struct strs *conflicts, struct err *err)
{
    OWNED_GIT(git_tree) *ancestor = NULL;
    OWNED_GIT(git_tree) *ours = NULL;
    OWNED_GIT(git_tree) *theirs = NULL;
    OWNED_GIT(git_index) *index = NULL;
    if (!tree_load(depot, &sides->ancestor, &ancestor, err) ||
        !tree_load(depot, &sides->ours, &ours, err) ||
        !tree_load(depot, &sides->theirs, &theirs, err) ||
        !git_ok(git2.git_merge_trees(&index, depot->own, ancestor, ours, theirs, NULL), err,
                "merging"))
        return false;
    list_conflicts(index, conflicts);
    return conflicts->count ||
           git_ok(git2.git_index_write_tree_to(result, index, depot->own), err, "merging");
}

/* The user may have committed the changes that the sandbox built on. For those files, what went in
 * is the true ancestor. */
static bool merge_again(struct depot *depot, struct sides sides, struct merge *merge,
                        git_oid *result, struct err *err)
{
    OWNED_CHANGES struct changes ours = {0};
    OWNED_CHANGES struct changes shared = {0};
    if (!changes_between(depot, &sides.ancestor, &sides.ours, &ours, err))
        return false;
    for (size_t i = 0; i < merge->paths.count; i++) {
        const struct change *lent = changes_at(merge->lent, merge->paths.items[i]);
        const struct change *since = changes_at(&ours, merge->paths.items[i]);
        if (!lent || !since || !version_same(&since->after, &lent->after))
            return true;
        changes_add(&shared, lent->path, lent->before, lent->after);
    }
    changes_sort(&shared);
    strs_free(&merge->paths);
    return changes_apply(depot, &sides.ancestor, &shared, &sides.ancestor, err) &&
           merge_trees(depot, &sides, result, &merge->paths, err);
}

/* *commit stays zeros after a conflict. */
static bool make_commit(struct depot *depot, const git_oid *head, const git_oid *fork,
                        struct merge *merge, git_oid *commit, struct err *err)
{
    struct sides sides;
    git_oid tree;
    if (!depot_tree_of(depot, fork, &sides.ancestor, err) ||
        !depot_tree_of(depot, head, &sides.ours, err) ||
        !depot_tree_of(depot, &merge->tip, &sides.theirs, err) ||
        !merge_trees(depot, &sides, &tree, &merge->paths, err) ||
        (merge->paths.count && !merge_again(depot, sides, merge, &tree, err)))
        return false;
    OWNED char *message = str_fmt("Merge branch '%s'\n", merge->branch);
    return merge->paths.count || commit_write(depot, merge->account, merge->account, message, &tree,
                                              (git_oid[2]){*head, merge->tip}, commit, err);
}

static bool move_head(const struct depot *depot, const git_oid *from, const git_oid *to,
                      const char *branch, struct err *err)
{
    OWNED_GIT(git_reference) *head = NULL;
    OWNED_GIT(git_reference) *moved = NULL;
    OWNED char *why = str_fmt("merge %s: sandbox scratch merge", branch);
    if (!git_ok(git2.git_reference_lookup(&head, depot->host, "HEAD"), err, "reading HEAD"))
        return false;
    const char *name = git2.git_reference_symbolic_target(head);
    bool is_born = !oid_is_none(from);
    return git_ok(git2.git_reference_create_matching(&moved, depot->host, name ? name : "HEAD", to,
                                                     is_born, is_born ? from : NULL, why),
                  err, "moving HEAD");
}

/* HEAD moves last. If we are killed before that, merging again finishes the job. */
static bool advance(struct depot *depot, const git_oid *head, const git_oid *commit,
                    struct merge *merge, struct err *err)
{
    OWNED_CHANGES struct changes changes = {0};
    git_oid before, after;
    if (!depot_tree_of(depot, head, &before, err) || !depot_tree_of(depot, commit, &after, err) ||
        !changes_between(depot, &before, &after, &changes, err) ||
        !merge_check_room(depot, &changes, merge, err))
        return false;
    merge->outcome = merge->why ? "dirty" : "merged";
    if (merge->why)
        return true;
    if (!history_import(depot, commit, err) || !worktree_change(depot, &changes, err))
        return false;
    if (move_head(depot, head, commit, merge->branch, err))
        return true;
    worktree_change_back(depot, &changes);
    return false;
}

bool merge_branch(struct depot *depot, struct merge *merge, struct err *err)
{
    git_oid head, commit = {0};
    if (!depot_head(depot, &head, err))
        return false;
    git_oid fork = history_fork_point(depot, &head, &merge->tip);
    merge->outcome = "up-to-date";
    if (oid_same(&fork, &merge->tip))
        return true;
    if (oid_same(&fork, &head))
        return advance(depot, &head, &merge->tip, merge, err);
    if (!make_commit(depot, &head, &fork, merge, &commit, err))
        return false;
    if (!oid_is_none(&commit))
        return advance(depot, &head, &commit, merge, err);
    merge->outcome = "conflict";
    merge->why = "it conflicts with your commits";
    return true;
}

static bool commit_undoings(struct depot *depot, const git_oid *head, const git_oid *tree,
                            const struct changes *undone, struct merge *merge, struct err *err)
{
    git_oid result;
    OWNED char *message = str_fmt("Undo what was undone in %s\n", merge->branch);
    return changes_apply(depot, tree, undone, &result, err) &&
           commit_write(depot, merge->account, merge->account, message, &result,
                        (git_oid[2]){*head}, &merge->tip, err) &&
           advance(depot, head, &merge->tip, merge, err);
}

static bool host_has(struct depot *depot, const char *path, const struct version *version)
{
    struct err ignored;
    struct version present;
    size_t size;
    return worktree_read(depot, path, version->mode, &present, &size, &ignored) &&
           version_same(&present, version);
}

bool merge_undoings(struct depot *depot, const struct work *work, struct merge *merge,
                    struct strs *left, struct err *err)
{
    OWNED_CHANGES struct changes since = {0};
    OWNED_CHANGES struct changes undone = {0};
    git_oid head, then, now;
    if (!merge->lent->count)
        return true;
    if (!depot_head(depot, &head, err) || !depot_tree_of(depot, &work->base, &then, err) ||
        !depot_tree_of(depot, &head, &now, err) ||
        !changes_between(depot, &then, &now, &since, err))
        return false;
    for (size_t i = 0; i < merge->lent->count; i++) {
        const struct change *lent = &merge->lent->items[i],
                            *theirs = changes_at(&work->changes, lent->path),
                            *ours = changes_at(&since, lent->path);
        bool is_whole = theirs && version_same(&theirs->after, &lent->before);
        if (!is_whole && !(theirs && replay_drops_revert(depot, lent, &theirs->after)))
            continue;
        if (is_whole && ours && version_same(&ours->after, &lent->after))
            changes_add(&undone, lent->path, lent->after, lent->before);
        else if ((is_whole && ours) || !host_has(depot, lent->path, &theirs->after))
            strs_add(left, lent->path);
    }
    if (undone.count && !commit_undoings(depot, &head, &now, &undone, merge, err))
        return false;
    for (size_t i = 0; merge->why && i < undone.count; i++)
        strs_add(left, undone.items[i].path);
    return true;
}
