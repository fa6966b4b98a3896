/* Works out the commit that brings a sandbox's work into the host's HEAD. */
#include "scratch/merge.h"

#include "scratch/refs.h"

#define RESOLVE "Resolve it with"

/* Where the work rests on the user's uncommitted change, what went in is the true ancestor. */
static bool correct_ancestor(const struct staging_repo *staging, const struct merge *merge,
                             struct sides *sides, struct err *err)
{
    OWNED_CHANGES struct changes corrections = {0};
    bool may_rename = changes_have_new_files(&merge->work->changes);
    for (size_t i = 0; i < merge->work->host_changes.count; i++) {
        const struct change *host_change = &merge->work->host_changes.items[i];
        struct version ancestor, ours, theirs;
        bool is_entangled = strs_has(&merge->rebase->entangled, host_change->path);
        if (!is_entangled && !changes_at(&merge->work->changes, host_change->path))
            continue;
        if (!changes_tree_version(staging, &sides->ancestor, host_change->path, &ancestor, err) ||
            !changes_tree_version(staging, &sides->ours, host_change->path, &ours, err) ||
            !changes_tree_version(staging, &sides->theirs, host_change->path, &theirs, err))
            return false;
        if (ancestor.mode == GIT_FILEMODE_TREE) /* the user's file took a folder's place */
            ancestor = (struct version){0};
        if (!version_same(&ancestor, &host_change->before) ||
            version_same(&theirs, &host_change->before))
            continue;
        /* A file that was renamed inside has the uncommitted change under its new name. */
        bool is_gone = !theirs.mode && (may_rename || version_same(&ours, &host_change->after));
        if (is_gone || is_entangled)
            changes_add(&corrections, host_change->path, host_change->before, host_change->after);
    }
    return !corrections.count ||
           changes_apply(staging, &sides->ancestor, &corrections, &sides->ancestor, err);
}

static bool load_sides(const struct staging_repo *staging, const struct merge *merge,
                       const git_oid *from, const git_oid *to, struct sides *sides, struct err *err)
{
    if (!staging_tree_of(staging, from, &sides->ancestor, err) ||
        !staging_tree_of(staging, &merge->head, &sides->ours, err) ||
        !staging_tree_of(staging, to, &sides->theirs, err))
        return false;
    return correct_ancestor(staging, merge, sides, err);
}

/* Whether the conflict is only that HEAD does not have the change that the work rests on. */
static bool is_uncommitted(const struct staging_repo *staging, const struct merge *merge,
                           const struct sides *sides, const char *path)
{
    const struct strs *entangled = &merge->rebase->entangled;
    struct version ours;
    const struct change *host_change = changes_at(&merge->work->host_changes, path);
    /* The work may have a file in place of the changed one's folder. */
    for (size_t i = 0; !host_change && i < entangled->count; i++)
        if (path_below(path, entangled->items[i]))
            host_change = changes_at(&merge->work->host_changes, entangled->items[i]);

    return host_change &&
           changes_tree_version(staging, &sides->ours, host_change->path, &ours, ERR_IGNORED) &&
           version_same(&ours, &host_change->before);
}

/* The tree of HEAD with the changes from `from` to the tip, unless there is a blocker. */
static bool merge_whole(struct staging_repo *staging, struct merge *merge, const git_oid *from,
                        git_oid *tree, struct err *err)
{
    struct sides sides;
    OWNED_STRS struct strs conflicts = {0};
    OWNED_STRS struct strs uncertain = {0};
    if (!load_sides(staging, merge, from, &merge->tip, &sides, err) ||
        !three_way_merge(staging, &sides, tree, &conflicts, err))
        return false;
    if (!conflicts.count && !three_way_list_uncertain(staging, &sides, &uncertain, err))
        return false;
    for (size_t i = 0; i < conflicts.count; i++)
        if (!is_uncommitted(staging, merge, &sides, conflicts.items[i]))
            merge_blocker_add(&merge->blocker, "conflict", "it conflicts with your commits",
                              RESOLVE, conflicts.items[i]);
    for (size_t i = 0; i < conflicts.count; i++)
        merge_blocker_add(&merge->blocker, "dirty",
                          "it builds on changes that you have not committed",
                          "Commit those and merge again, or drop them and run", conflicts.items[i]);
    for (size_t i = 0; i < uncertain.count; i++)
        merge_blocker_add(&merge->blocker, "conflict",
                          "it meets a rename or a merge driver, which only git itself can judge",
                          "Run", uncertain.items[i]);
    return true;
}

static bool find_ancestor(const struct staging_repo *staging, struct merge *merge,
                          const git_oid *one, const git_oid *other, git_oid *ancestor,
                          struct err *err);

/* Makes the ancestor one that has another commit too, as git's recursive merge does. Otherwise
 * that commit's changes would count as work, and come back where the user has undone them. */
static bool join(const struct staging_repo *staging, struct merge *merge, const git_oid *other,
                 git_oid *ancestor, struct err *err)
{
    OWNED_STRS struct strs conflicts = {0};
    const git_signature *account = merge->rebase->account;
    struct sides sides;
    git_oid fork, tree;
    if (history_reaches(staging, ancestor, other))
        return true;
    if (!find_ancestor(staging, merge, ancestor, other, &fork, err))
        return false;
    if (!staging_tree_of(staging, &fork, &sides.ancestor, err) ||
        !staging_tree_of(staging, ancestor, &sides.ours, err) ||
        !staging_tree_of(staging, other, &sides.theirs, err) ||
        !three_way_merge(staging, &sides, &tree, &conflicts, err))
        return false;
    for (size_t i = 0; i < conflicts.count; i++)
        merge_blocker_add(&merge->blocker, "conflict",
                          "it and your commits have each resolved the same conflict", "Run",
                          conflicts.items[i]);
    return conflicts.count || history_write_commit(staging, account, account, "Ancestor\n", &tree,
                                                   (git_oid[2]){*ancestor, *other}, ancestor, err);
}

static bool find_ancestor(const struct staging_repo *staging, struct merge *merge,
                          const git_oid *one, const git_oid *other, git_oid *ancestor,
                          struct err *err)
{
    OWNED_STRS struct strs forks = {0};
    history_fork_points(staging, one, other, &forks);
    *ancestor = oid_from(forks.count ? forks.items[0] : "");
    for (size_t i = 1; i < forks.count; i++) {
        git_oid fork = oid_from(forks.items[i]);
        if (!join(staging, merge, &fork, ancestor, err))
            return false;
    }
    return true;
}

/* The default branch went in too, and the user may have amended that since. */
static bool check_adopted(const struct staging_repo *staging, struct merge *merge, struct err *err)
{
    const struct strs *adopted = &merge->rebase->adopted;
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        bool is_held;
        if (!refs_reach(staging, &merge->head, &commit, &is_held, err))
            return false;
        if (!is_held)
            merge_blocker_add(&merge->blocker, "conflict",
                              "it has merged commits that none of your branches has",
                              "If you want those too, run", adopted->items[i]);
    }
    return true;
}

static bool plan_merge(struct staging_repo *staging, struct merge *merge, struct err *err)
{
    git_oid fork, tree, theirs;
    if (!check_adopted(staging, merge, err) ||
        !find_ancestor(staging, merge, &merge->head, &merge->tip, &fork, err))
        return false;
    if (!merge_whole(staging, merge, &fork, &tree, err) ||
        !staging_tree_of(staging, &merge->tip, &theirs, err))
        return false;
    if (merge->blocker.why)
        return true;
    if (oid_same(&fork, &merge->head) && oid_same(&tree, &theirs)) {
        merge->result = merge->tip;
        return true;
    }
    const git_signature *account = merge->rebase->account;
    OWNED char *message = str_fmt("Merge branch '%s'\n", merge->branch);
    return history_write_commit(staging, account, account,
                                merge->message ? merge->message : message, &tree,
                                (git_oid[2]){merge->head, merge->tip}, &merge->result, err);
}

/* The first parents from the tip back to `from`, or to a commit that HEAD has. */
static bool list_commits(const struct staging_repo *staging, const struct merge *merge,
                         const git_oid *from, struct strs *commits, struct err *err)
{
    for (git_oid at = merge->tip; !oid_is_none(&at) && !oid_same(&at, from);) {
        OWNED_GIT(git_commit) *commit = NULL;
        if (strs_has(&merge->rebase->adopted, oid_text(&at).text))
            break;
        if (!git_ok(git2.git_commit_lookup(&commit, staging->own, &at), err, "reading a commit"))
            return false;
        strs_add(commits, oid_text(&at).text);
        const git_oid *parent = git2.git_commit_parent_id(commit, 0);
        at = parent ? *parent : (git_oid){0};
    }
    return true;
}

/* `from`, with the host's own commits that one of the work's has merged. */
static bool join_adopted(const struct staging_repo *staging, struct merge *merge,
                         const git_oid *from, const git_oid *id, git_oid *ancestor, struct err *err)
{
    const struct strs *adopted = &merge->rebase->adopted;
    *ancestor = *from;
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        if (history_reaches(staging, id, &commit) && !join(staging, merge, &commit, ancestor, err))
            return false;
    }
    return true;
}

/* Adds to the result all the changes from `from` to one commit. One that conflicts, although the
 * whole does not, becomes a part of the next. */
static bool rebase_commit(const struct staging_repo *staging, struct merge *merge,
                          const git_oid *from, const git_oid *id, struct err *err)
{
    OWNED_GIT(git_commit) *commit = NULL;
    OWNED_STRS struct strs conflicts = {0};
    struct sides sides;
    git_oid ancestor, tree, previous;
    if (!git_ok(git2.git_commit_lookup(&commit, staging->own, id), err, "reading a commit"))
        return false;
    if (!join_adopted(staging, merge, from, id, &ancestor, err) ||
        !load_sides(staging, merge, &ancestor, id, &sides, err) ||
        !three_way_merge(staging, &sides, &tree, &conflicts, err) ||
        !staging_tree_of(staging, &merge->result, &previous, err))
        return false;
    if (conflicts.count || oid_same(&tree, &previous))
        return true;
    return history_write_commit(staging, git2.git_commit_author(commit), merge->rebase->account,
                                git2.git_commit_message(commit), &tree, (git_oid[2]){merge->result},
                                &merge->result, err);
}

/* HEAD does not have `from`, so a merge would bring that back along with the work. */
static bool plan_rebase(struct staging_repo *staging, struct merge *merge, const git_oid *from,
                        struct err *err)
{
    const struct strs *adopted = &merge->rebase->adopted;
    OWNED_STRS struct strs commits = {0};
    git_oid ancestor, tree;
    merge->tip = merge->rebase->tip;
    merge->branch_commit = (git_oid){0};
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        if (!history_reaches(staging, &merge->head, &commit) &&
            !history_reaches(staging, from, &commit))
            merge_blocker_add(&merge->blocker, "conflict",
                              "it has merged commits that your HEAD does not have", "",
                              adopted->items[i]);
    }
    if (!join_adopted(staging, merge, from, &merge->tip, &ancestor, err))
        return false;
    if (!merge->blocker.why && !merge_whole(staging, merge, &ancestor, &tree, err))
        return false;
    if (merge->blocker.why)
        return true;
    if (!list_commits(staging, merge, from, &commits, err))
        return false;
    merge->result = merge->head;
    for (size_t i = commits.count; i--;) {
        git_oid commit = oid_from(commits.items[i]);
        if (!rebase_commit(staging, merge, from, &commit, err))
            return false;
    }
    merge->branch_commit = merge->result;
    return true;
}

/* Whether `now` has some of the change: making it and then undoing it leaves less than `now`. */
static bool has_part_of_change(const struct staging_repo *staging, const struct change *change,
                               const struct version *now)
{
    struct version version = *now;
    if (version_same(now, &change->after))
        return true;
    if (!version_merge(staging, change->path, &change->before, &change->after, &version))
        return false; /* the merge will report the conflict */
    return !version_merge(staging, change->path, &change->after, &change->before, &version) ||
           !version_same(&version, now);
}

/* Whether HEAD has any change of the earlier merge, or one of its files under another name. */
static bool has_part_of_merged(struct staging_repo *staging, const struct merge *merge,
                               bool *has_part, struct err *err)
{
    OWNED_CHANGES struct changes theirs = {0};
    OWNED_CHANGES struct changes ours = {0};
    OWNED_JSON json_t *added = json_object();
    git_oid base, merged, head;
    if (!staging_tree_of(staging, &merge->work->base, &base, err) ||
        !staging_tree_of(staging, &merge->merged, &merged, err) ||
        !staging_tree_of(staging, &merge->head, &head, err))
        return false;
    if (!changes_between_own(staging, &base, &merged, &theirs, err) ||
        !changes_between_own(staging, &base, &head, &ours, err))
        return false;
    for (size_t i = 0; i < ours.count; i++)
        if (!ours.items[i].before.mode)
            json_object_set_new(added, oid_text(&ours.items[i].after.id).text, json_null());
    *has_part = false;
    for (size_t i = 0; i < theirs.count && !*has_part; i++) {
        const struct change *change = &theirs.items[i], *own = changes_at(&ours, change->path);
        *has_part = (own && has_part_of_change(staging, change, &own->after)) ||
                    json_object_get(added, oid_text(&change->after.id).text);
    }
    return true;
}

bool merge_find_earlier(struct staging_repo *staging, const struct merge *merge,
                        enum earlier_merge *earlier, struct err *err)
{
    const git_oid *base = &merge->work->base;
    bool has_part = false;
    if (oid_same(&merge->merged, base) || history_reaches(staging, &merge->head, &merge->merged))
        *earlier = EARLIER_IN_HEAD;
    else if (history_reaches(staging, &merge->head, &merge->merged_as) ||
             three_way_is_contained(staging, base, &merge->merged, &merge->head, ERR_IGNORED))
        *earlier = EARLIER_REBASED;
    else if (has_part_of_merged(staging, merge, &has_part, err))
        *earlier = has_part ? EARLIER_IN_PART : EARLIER_UNDONE;
    else
        return false;
    return true;
}

static bool has_changes_of(const struct staging_repo *staging, const struct merge *merge,
                           const git_oid *adopted, const git_oid *in)
{
    git_oid fork = history_fork_point(staging, &merge->work->base, adopted);
    return three_way_is_contained(staging, &fork, adopted, in, ERR_IGNORED);
}

/* Commits that were pulled inside and merged, and then reset away inside, would be reverted. */
static void check_dropped_inside(const struct staging_repo *staging, struct merge *merge)
{
    const struct strs *adopted = &merge->rebase->adopted;
    for (size_t i = 0; i < adopted->count; i++) {
        git_oid commit = oid_from(adopted->items[i]);
        if (history_reaches(staging, &merge->work->head, &commit) ||
            has_changes_of(staging, merge, &commit, &merge->rebase->tip))
            continue;
        /* Unless the user has merged the revert already. */
        if (!history_reaches(staging, &merge->merged, &commit) ||
            has_changes_of(staging, merge, &commit, &merge->merged))
            merge_blocker_add(
                &merge->blocker, "conflict",
                "it would revert commits that were merged inside and then dropped there",
                "If you want that, run", adopted->items[i]);
    }
}

bool merge_plan(struct staging_repo *staging, struct merge *merge, struct err *err)
{
    const git_oid *base = &merge->work->base;
    bool has_base = history_reaches(staging, &merge->head, base);
    enum earlier_merge earlier;
    if (history_reaches(staging, &merge->head, &merge->tip)) {
        merge->branch_commit = merge->tip;
        merge->result = merge->head;
        return true;
    }
    if (!merge_find_earlier(staging, merge, &earlier, err))
        return false;
    check_dropped_inside(staging, merge);
    bool ok = true;
    if (earlier == EARLIER_IN_PART)
        merge_blocker_add(
            &merge->blocker, "conflict", "your HEAD has only a part of what was merged before",
            "Take the commits that you want with `git cherry-pick`, or all with", NULL);
    else if (earlier == EARLIER_REBASED)
        ok = plan_rebase(staging, merge, &merge->merged, err);
    else
        ok = has_base ? plan_merge(staging, merge, err) : plan_rebase(staging, merge, base, err);
    if (has_base && oid_is_none(&merge->branch_commit))
        merge->branch_commit = merge->tip;
    return ok;
}

static char *message_of(const struct staging_repo *staging, const git_oid *id)
{
    OWNED_GIT(git_commit) *commit = NULL;
    return str_dup(git2.git_commit_lookup(&commit, staging->own, id) == 0
                       ? git2.git_commit_message(commit)
                       : "");
}

/* Those of the commits that are new, oldest first. */
static char *join_messages(const struct staging_repo *staging, const struct merge *merge)
{
    OWNED_STRS struct strs commits = {0};
    struct buf text = {0};
    (void)list_commits(staging, merge, &merge->merged, &commits, ERR_IGNORED);
    for (size_t i = commits.count; i--;) {
        git_oid id = oid_from(commits.items[i]);
        OWNED char *message = message_of(staging, &id);
        buf_addf(&text, "%s%s", text.len ? "\n" : "", message);
    }
    return buf_take(&text);
}

bool merge_squash(const struct staging_repo *staging, struct merge *merge, bool only_branch,
                  struct err *err)
{
    const git_signature *account = merge->rebase->account;
    const git_oid *base = &merge->work->base,
                  *last = only_branch ? &merge->branch_commit : &merge->result;
    git_oid tree, before, parent = history_fork_point(staging, &merge->head, last);
    if (history_reaches(staging, last, base) && !history_reaches(staging, &parent, base))
        parent = *base; /* which is on another branch than HEAD */
    if (!staging_tree_of(staging, last, &tree, err) ||
        !staging_tree_of(staging, &parent, &before, err))
        return false;
    OWNED char *message = merge->message ? str_dup(merge->message) : join_messages(staging, merge);
    merge->result = parent;
    if (!oid_same(&tree, &before) &&
        !history_write_commit(staging, account, account, message, &tree, (git_oid[2]){parent},
                              &merge->result, err))
        return false;
    merge->branch_commit = merge->result;
    return true;
}

/* A fast-forward has no commit for it, so it becomes a merge. */
bool merge_use_message(const struct staging_repo *staging, struct merge *merge, bool only_branch,
                       struct err *err)
{
    const git_signature *account = merge->rebase->account;
    git_oid tree, last = only_branch ? merge->branch_commit : merge->result;
    OWNED char *message = message_of(staging, &last);
    if (str_eq(message, merge->message) || oid_same(&last, &merge->head))
        return true;
    if (only_branch) {
        log_warning(
            "-m was not used, since all the work is committed; --squash makes one commit of it");
        return true;
    }
    return staging_tree_of(staging, &last, &tree, err) &&
           history_write_commit(staging, account, account, merge->message, &tree,
                                (git_oid[2]){merge->head, last}, &merge->result, err);
}
