#include "scratch/merge_plan.h"

#include "scratch/history.h"
#include "scratch/refs.h"
#include "scratch/three_way.h"

#include <stdlib.h>

#define RESOLVE "Resolve it with"

/* Where the work rests on the user's uncommitted change, what went in is the true ancestor. */
static bool correct_ancestor(const struct depot *depot, const struct merge *merge,
                             struct sides *sides, struct err *err)
{
    OWNED_CHANGES struct changes corrections = {0};
    for (size_t i = 0; i < merge->work->lent.count; i++) {
        const struct change *lent = &merge->work->lent.items[i];
        struct version ancestor, ours, theirs;
        if (!changes_at(&merge->work->changes, lent->path))
            continue;
        if (!tree_version(depot, &sides->ancestor, lent->path, &ancestor, err) ||
            !tree_version(depot, &sides->ours, lent->path, &ours, err) ||
            !tree_version(depot, &sides->theirs, lent->path, &theirs, err))
            return false;
        if (!version_same(&ancestor, &lent->before) || version_same(&theirs, &lent->before))
            continue;
        if (strs_has(&merge->replay->entangled, lent->path) ||
            (!theirs.mode && version_same(&ours, &lent->after)))
            changes_add(&corrections, lent->path, lent->before, lent->after);
    }
    return !corrections.count ||
           changes_apply(depot, &sides->ancestor, &corrections, &sides->ancestor, err);
}

static bool load_sides(const struct depot *depot, const struct merge *merge, const git_oid *from,
                       const git_oid *to, struct sides *sides, struct err *err)
{
    if (!depot_tree_of(depot, from, &sides->ancestor, err) ||
        !depot_tree_of(depot, &merge->head, &sides->ours, err) ||
        !depot_tree_of(depot, to, &sides->theirs, err))
        return false;
    return correct_ancestor(depot, merge, sides, err);
}

/* Whether the conflict is only that HEAD does not have the change that the work rests on. */
static bool is_uncommitted(const struct depot *depot, const struct merge *merge,
                           const struct sides *sides, const char *path)
{
    struct err unknown;
    struct version ours;
    const struct change *lent = changes_at(&merge->work->lent, path);
    return lent && tree_version(depot, &sides->ours, path, &ours, &unknown) &&
           version_same(&ours, &lent->before);
}

/* The tree of HEAD with the changes from `from` to the tip, unless there is an obstacle. */
static bool merge_whole(struct depot *depot, struct merge *merge, const git_oid *from,
                        git_oid *tree, struct err *err)
{
    struct sides sides;
    OWNED_STRS struct strs conflicts = {0};
    OWNED_STRS struct strs uncertain = {0};
    if (!load_sides(depot, merge, from, &merge->tip, &sides, err) ||
        !three_way_merge(depot, &sides, tree, &conflicts, err))
        return false;
    if (!conflicts.count && !three_way_list_uncertain(depot, &sides, &uncertain, err))
        return false;
    for (size_t i = 0; i < conflicts.count; i++)
        if (!is_uncommitted(depot, merge, &sides, conflicts.items[i]))
            obstacle_add(&merge->obstacle, "conflict", "it conflicts with your commits", RESOLVE,
                         conflicts.items[i]);
    for (size_t i = 0; i < conflicts.count; i++)
        obstacle_add(&merge->obstacle, "dirty", "it builds on changes that you have not committed",
                     "Commit those and merge again, or drop them and run", conflicts.items[i]);
    for (size_t i = 0; i < uncertain.count; i++)
        obstacle_add(&merge->obstacle, "conflict",
                     "it meets a rename or a merge driver, which only git itself can judge", "Run",
                     uncertain.items[i]);
    return true;
}

static bool find_ancestor(const struct depot *depot, struct merge *merge, const git_oid *one,
                          const git_oid *other, git_oid *ancestor, struct err *err);

/* Makes the ancestor one that has another commit too, as git's recursive merge does. Otherwise
 * that commit's changes would count as work, and come back where the user has undone them. */
static bool join(const struct depot *depot, struct merge *merge, const git_oid *other,
                 git_oid *ancestor, struct err *err)
{
    OWNED_STRS struct strs conflicts = {0};
    const git_signature *account = merge->replay->account;
    struct sides sides;
    git_oid fork, tree;
    if (history_reaches(depot, ancestor, other))
        return true;
    if (!find_ancestor(depot, merge, ancestor, other, &fork, err))
        return false;
    if (!depot_tree_of(depot, &fork, &sides.ancestor, err) ||
        !depot_tree_of(depot, ancestor, &sides.ours, err) ||
        !depot_tree_of(depot, other, &sides.theirs, err) ||
        !three_way_merge(depot, &sides, &tree, &conflicts, err))
        return false;
    for (size_t i = 0; i < conflicts.count; i++)
        obstacle_add(&merge->obstacle, "conflict",
                     "it and your commits have each resolved the same conflict", "Run",
                     conflicts.items[i]);
    return conflicts.count || commit_write(depot, account, account, "Ancestor\n", &tree,
                                           (git_oid[2]){*ancestor, *other}, ancestor, err);
}

static bool find_ancestor(const struct depot *depot, struct merge *merge, const git_oid *one,
                          const git_oid *other, git_oid *ancestor, struct err *err)
{
    OWNED_STRS struct strs forks = {0};
    history_fork_points(depot, one, other, &forks);
    *ancestor = oid_from(forks.count ? forks.items[0] : "");
    for (size_t i = 1; i < forks.count; i++) {
        git_oid fork = oid_from(forks.items[i]);
        if (!join(depot, merge, &fork, ancestor, err))
            return false;
    }
    return true;
}

/* The default branch went in too, and the user may have amended that since. */
static bool check_adopted(const struct depot *depot, struct merge *merge, struct err *err)
{
    const struct strs *adopted = &merge->replay->adopted;
    OWNED_STRS struct strs tips = {0};
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        bool is_held = history_reaches(depot, &merge->head, &commit);
        if (!is_held && !tips.count && !refs_list_tips(depot, &tips, err))
            return false;
        for (size_t at = 0; !is_held && at < tips.count; at++) {
            git_oid tip = oid_from(tips.items[at]);
            is_held = history_reaches(depot, &tip, &commit);
        }
        if (!is_held)
            obstacle_add(&merge->obstacle, "conflict",
                         "it has merged commits that none of your branches has",
                         "If you want those too, run", adopted->items[i]);
    }
    return true;
}

static bool plan_merge(struct depot *depot, struct merge *merge, struct err *err)
{
    git_oid fork, tree, theirs;
    if (!check_adopted(depot, merge, err) ||
        !find_ancestor(depot, merge, &merge->head, &merge->tip, &fork, err))
        return false;
    if (!merge_whole(depot, merge, &fork, &tree, err) ||
        !depot_tree_of(depot, &merge->tip, &theirs, err))
        return false;
    if (merge->obstacle.why)
        return true;
    if (oid_same(&fork, &merge->head) && oid_same(&tree, &theirs)) {
        merge->result = merge->tip;
        return true;
    }
    const git_signature *account = merge->replay->account;
    OWNED char *message = str_fmt("Merge branch '%s'\n", merge->branch);
    return commit_write(depot, account, account, message, &tree,
                        (git_oid[2]){merge->head, merge->tip}, &merge->result, err);
}

/* The first parents from the tip back to `from`, or to a commit that HEAD has. */
static bool list_commits(const struct depot *depot, const struct merge *merge, const git_oid *from,
                         struct strs *commits, struct err *err)
{
    for (git_oid at = merge->tip; !oid_is_none(&at) && !oid_same(&at, from);) {
        OWNED_GIT(git_commit) *commit = NULL;
        if (strs_has(&merge->replay->adopted, oid_text(&at).text))
            break;
        if (!git_ok(git2.git_commit_lookup(&commit, depot->own, &at), err, "reading a commit"))
            return false;
        strs_add(commits, oid_text(&at).text);
        const git_oid *parent = git2.git_commit_parent_id(commit, 0);
        at = parent ? *parent : (git_oid){0};
    }
    return true;
}

/* `from`, with the host's own commits that one of the work's has merged. */
static bool join_adopted(const struct depot *depot, struct merge *merge, const git_oid *from,
                         const git_oid *id, git_oid *ancestor, struct err *err)
{
    const struct strs *adopted = &merge->replay->adopted;
    *ancestor = *from;
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        if (history_reaches(depot, id, &commit) && !join(depot, merge, &commit, ancestor, err))
            return false;
    }
    return true;
}

/* Adds to the result all the changes from `from` to one commit. One that conflicts, although the
 * whole does not, becomes a part of the next. */
static bool rebase_commit(const struct depot *depot, struct merge *merge, const git_oid *from,
                          const git_oid *id, struct err *err)
{
    OWNED_GIT(git_commit) *commit = NULL;
    OWNED_STRS struct strs conflicts = {0};
    struct sides sides;
    git_oid ancestor, tree, previous;
    if (!git_ok(git2.git_commit_lookup(&commit, depot->own, id), err, "reading a commit"))
        return false;
    if (!join_adopted(depot, merge, from, id, &ancestor, err) ||
        !load_sides(depot, merge, &ancestor, id, &sides, err) ||
        !three_way_merge(depot, &sides, &tree, &conflicts, err) ||
        !depot_tree_of(depot, &merge->result, &previous, err))
        return false;
    if (conflicts.count || oid_same(&tree, &previous))
        return true;
    return commit_write(depot, git2.git_commit_author(commit), merge->replay->account,
                        git2.git_commit_message(commit), &tree, (git_oid[2]){merge->result},
                        &merge->result, err);
}

/* HEAD does not have `from`, so a merge would bring that back along with the work. */
static bool plan_rebase(struct depot *depot, struct merge *merge, const git_oid *from,
                        struct err *err)
{
    const struct strs *adopted = &merge->replay->adopted;
    OWNED_STRS struct strs commits = {0};
    git_oid ancestor, tree;
    merge->tip = merge->replay->tip;
    merge->branch_tip = (git_oid){0};
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        if (!history_reaches(depot, &merge->head, &commit) &&
            !history_reaches(depot, from, &commit))
            obstacle_add(&merge->obstacle, "conflict",
                         "it has merged commits that your HEAD does not have", "",
                         adopted->items[i]);
    }
    if (!join_adopted(depot, merge, from, &merge->tip, &ancestor, err))
        return false;
    if (!merge->obstacle.why && !merge_whole(depot, merge, &ancestor, &tree, err))
        return false;
    if (merge->obstacle.why)
        return true;
    if (!list_commits(depot, merge, from, &commits, err))
        return false;
    merge->result = merge->head;
    for (size_t i = commits.count; i--;) {
        git_oid commit = oid_from(commits.items[i]);
        if (!rebase_commit(depot, merge, from, &commit, err))
            return false;
    }
    merge->branch_tip = merge->result;
    return true;
}

/* Whether HEAD has any file as an earlier merge left it. */
static bool has_part_of_merged(struct depot *depot, const struct merge *merge, bool *has_part,
                               struct err *err)
{
    OWNED_CHANGES struct changes changes = {0};
    git_oid base, merged, head;
    if (!depot_tree_of(depot, &merge->work->base, &base, err) ||
        !depot_tree_of(depot, &merge->merged, &merged, err) ||
        !depot_tree_of(depot, &merge->head, &head, err) ||
        !changes_between_own(depot, &base, &merged, &changes, err))
        return false;
    *has_part = false;
    for (size_t i = 0; i < changes.count && !*has_part; i++) {
        struct version now;
        if (!tree_version(depot, &head, changes.items[i].path, &now, err))
            return false;
        *has_part = now.mode && version_same(&now, &changes.items[i].after);
    }
    return true;
}

/* HEAD does not reach what was merged before: the user has rebased, amended or undone that. */
static bool plan_after_rewrite(struct depot *depot, struct merge *merge, bool *is_undone,
                               struct err *err)
{
    struct err unknown;
    bool has_part;
    if (history_reaches(depot, &merge->head, &merge->merged_as) ||
        three_way_is_contained(depot, &merge->work->base, &merge->merged, &merge->head, &unknown))
        return plan_rebase(depot, merge, &merge->merged, err);
    if (!has_part_of_merged(depot, merge, &has_part, err))
        return false;
    *is_undone = !has_part;
    if (has_part)
        obstacle_add(&merge->obstacle, "conflict",
                     "your HEAD has only a part of what was merged before",
                     "Take the commits that you want with `git cherry-pick`, or all with", NULL);
    return true;
}

bool merge_plan(struct depot *depot, struct merge *merge, struct err *err)
{
    const git_oid *base = &merge->work->base;
    bool has_base = history_reaches(depot, &merge->head, base);
    bool is_planned = false;
    if (history_reaches(depot, &merge->head, &merge->tip)) {
        merge->branch_tip = merge->tip;
        merge->result = merge->head;
        return true;
    }
    if (!oid_same(&merge->merged, base) && !history_reaches(depot, &merge->head, &merge->merged)) {
        bool is_undone = false;
        if (!plan_after_rewrite(depot, merge, &is_undone, err))
            return false;
        is_planned = !is_undone;
    }
    if (!is_planned &&
        !(has_base ? plan_merge(depot, merge, err) : plan_rebase(depot, merge, base, err)))
        return false;
    if (has_base && oid_is_none(&merge->branch_tip))
        merge->branch_tip = merge->tip;
    return true;
}
