/* Turns a sandbox's work into commits of our own making, in the staging repository. */
#include "scratch/merge.h"

#include "scratch/refs.h"
#include "scratch/worktree.h"

#include <stdlib.h>
#include <string.h>

enum {
    COMMITS_MAX = 5000,
    MESSAGE_MAX = 64 << 10,
};

struct rebaser {
    struct staging_repo *staging;
    const struct work *work;
    struct rebase *rebase;
    git_oid base_tree;
    git_oid tree;     /* the tip's */
    git_oid previous; /* the tree of the last commit that was picked, without the host changes */
    git_oid parent;   /* a second one for the next commit, or zeros */
};

void rebase_free(struct rebase *rebase)
{
    strs_free(&rebase->adopted);
    strs_free(&rebase->entangled);
}

struct commit_list {
    git_oid *ids; /* newest first */
    size_t count;
};

static void commit_list_free(struct commit_list *list)
{
    free(list->ids);
}

static bool commit_list_has(const struct commit_list *list, const git_oid *id)
{
    for (size_t i = 0; i < list->count; i++)
        if (oid_same(&list->ids[i], id))
            return true;
    return false;
}

/* The object alone proves nothing: a commit that an earlier try made can have the very id of the
 * sandbox's commit that it was made from. */
static bool host_has(const struct rebaser *self, const git_oid *commit)
{
    bool is_reached;
    if (!git2.git_odb_exists(self->staging->stored, commit))
        return false;
    for (size_t i = 0; i < self->work->pulled.count; i++) {
        git_oid pulled = oid_from(self->work->pulled.items[i]);
        if (history_reaches(self->staging, &pulled, commit))
            return true;
    }
    return !refs_reach(self->staging, &self->work->base, commit, &is_reached, ERR_IGNORED) ||
           is_reached;
}

static bool is_host_commit(const struct rebaser *self, const git_oid *commit)
{
    return oid_same(commit, &self->work->base) ||
           !git2.git_odb_exists(self->staging->received, commit) || host_has(self, commit);
}

/* Follows first parents for as long as the commits came from the sandbox. *at is left at the first
 * that did not, or that is known. */
static bool list_first_parents(const struct rebaser *self, git_oid *at,
                               const struct commit_list *known, struct commit_list *list,
                               struct err *err)
{
    list->ids = mem_resize(NULL, COMMITS_MAX, sizeof *list->ids);
    while (!oid_is_none(at) && !commit_list_has(known, at) && !is_host_commit(self, at)) {
        OWNED_GIT(git_commit) *commit = NULL;
        if (list->count == COMMITS_MAX) {
            err_refuse(err, "more than the limit of %d commits", COMMITS_MAX);
            return err_hint(err, "Squash them inside.");
        }
        if (!git_ok(git2.git_commit_lookup(&commit, self->staging->own, at), err,
                    "reading a commit"))
            return false;
        list->ids[list->count++] = *at;
        const git_oid *parent = git2.git_commit_parent_id(commit, 0);
        *at = parent ? *parent : (git_oid){0};
    }
    return true;
}

/* The sandbox's edit, made to the committed file. False if it rests on the user's. */
static bool undo_host_change(const struct staging_repo *staging, const struct change *host_change,
                             struct version *version)
{
    return version_merge(staging, host_change->path, &host_change->after, &host_change->before,
                         version);
}

static bool drops_revert(const struct staging_repo *staging, const struct change *host_change,
                         const struct version *version)
{
    struct version again = *version;
    return undo_host_change(staging, host_change, &again) &&
           version_merge(staging, host_change->path, &host_change->before, &host_change->after,
                         &again) &&
           !version_same(&again, version);
}

void rebase_list_undone(const struct staging_repo *staging, const struct work *work,
                        struct strs *paths)
{
    for (size_t i = 0; i < work->host_changes.count; i++) {
        const struct change *host_change = &work->host_changes.items[i];
        const struct change *change = changes_at(&work->changes, host_change->path);
        if (!change)
            continue;
        if (!version_same(&change->after, &host_change->before) &&
            !drops_revert(staging, host_change, &change->after))
            continue;
        if (!worktree_has(staging, host_change->path, &change->after))
            strs_add(paths, host_change->path);
    }
}

/* A file that the user had deleted cannot be put back where the work has a folder of its name, or a
 * file in place of its folder. */
static bool note_displaced(struct rebaser *self, const git_oid *tree, struct err *err)
{
    const struct work *work = self->work;
    for (size_t i = 0; i < work->host_changes.count; i++) {
        const struct change *host_change = &work->host_changes.items[i];
        struct version version;
        if (host_change->after.mode || changes_at(&work->changes, host_change->path))
            continue;
        if (!changes_tree_version(self->staging, tree, host_change->path, &version, err))
            return false;
        if (!version_same(&version, &host_change->before))
            strs_add(&self->rebase->entangled, host_change->path);
    }
    return true;
}

/* The tree without the uncommitted changes that went in. Where they cannot be told from the work,
 * the last tree names the file as entangled; before that, only such a file may keep them. */
static bool take_out_host_changes(struct rebaser *self, const git_oid *tree, bool is_last,
                                  git_oid *result, struct err *err)
{
    struct strs *entangled = &self->rebase->entangled;
    OWNED_CHANGES struct changes all = {0};
    OWNED_CHANGES struct changes kept = {0};
    if (!changes_between(self->staging, &self->base_tree, tree, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        struct change change = all.items[i];
        const struct change *host_change = changes_at(&self->work->host_changes, change.path);
        if (host_change && version_same(&change.after, &host_change->after))
            continue;
        if (host_change && change.after.mode &&
            !undo_host_change(self->staging, host_change, &change.after)) {
            if (is_last)
                strs_add(entangled, change.path);
            else if (!strs_has(entangled, change.path))
                continue;
        }
        changes_add(&kept, change.path, change.before, change.after);
    }
    return changes_apply(self->staging, &self->base_tree, &kept, result, err) &&
           (!is_last || note_displaced(self, result, err));
}

/* Makes on the tip the changes from one tree to another. It makes no empty commit. */
static bool commit_changes(struct rebaser *self, const git_oid *from, const git_oid *to,
                           const git_signature *author, const char *message, struct err *err)
{
    OWNED_CHANGES struct changes changes = {0};
    OWNED_CHANGES struct changes made = {0};
    git_oid tree, parents[2] = {self->rebase->tip, self->parent};
    /* Each tree passed by itself; their mixture has to as well. */
    if (!changes_between(self->staging, from, to, &changes, err) ||
        !changes_apply(self->staging, &self->tree, &changes, &tree, err) ||
        !changes_between(self->staging, &self->tree, &tree, &made, err))
        return false;
    if (!made.count && oid_is_none(&self->parent))
        return true;
    self->tree = tree;
    self->parent = (git_oid){0};
    return history_write_commit(self->staging, author, self->rebase->account, message, &tree,
                                parents, &self->rebase->tip, err);
}

/* A commit of the host's that the sandbox has pulled or merged becomes an ancestor of ours. */
static bool adopt(struct rebaser *self, const git_oid *commit)
{
    OWNED_GIT(git_commit) *found = NULL;
    if (oid_is_none(commit) || !host_has(self, commit))
        return false;
    if (git2.git_commit_lookup(&found, self->staging->own, commit) < 0 ||
        history_reaches(self->staging, &self->rebase->tip, commit))
        return false;
    strs_add(&self->rebase->adopted, oid_text(commit).text);
    return true;
}

static bool pick_commit(struct rebaser *self, const git_oid *id, struct err *err)
{
    OWNED_GIT(git_commit) *commit = NULL;
    if (!git_ok(git2.git_commit_lookup(&commit, self->staging->own, id), err, "reading a commit"))
        return false;
    OWNED_BUF struct buf message = {0};
    const char *text = git2.git_commit_message(commit);
    buf_add_printable_lines(&message, text, strnlen(text, MESSAGE_MAX));
    git_signature author = *self->rebase->account;
    git_time_t claimed = git2.git_commit_author(commit)->when.time;
    if (claimed > 0 && claimed < author.when.time)
        author.when.time = claimed;
    const git_oid *merged = git2.git_commit_parent_id(commit, 1);
    if (merged && oid_is_none(&self->parent) && adopt(self, merged))
        self->parent = *merged;
    git_oid from = self->previous;
    return take_out_host_changes(self, git2.git_commit_tree_id(commit), false, &self->previous,
                                 err) &&
           commit_changes(self, &from, &self->previous, &author, buf_str(&message), err);
}

/* bottom is the commit that the sandbox's new ones rest on. */
static bool begin(struct rebaser *self, const git_oid *bottom, struct err *err)
{
    struct rebase *rebase = self->rebase;
    git_oid picked;
    bool is_adopted = adopt(self, bottom);
    if (is_adopted && history_reaches(self->staging, bottom, &rebase->tip))
        rebase->tip = rebase->head = *bottom;
    else if (is_adopted)
        self->parent = *bottom;
    return staging_tree_of(self->staging, &rebase->tip, &self->tree, err) &&
           staging_tree_of(self->staging, &rebase->head, &picked, err) &&
           take_out_host_changes(self, &picked, false, &self->previous, err);
}

/* A branch that was merged inside may have been pulled into as well. */
static bool adopt_pulled(struct rebaser *self, struct err *err)
{
    for (size_t i = 0; i < self->work->pulled.count; i++) {
        git_oid pulled = oid_from(self->work->pulled.items[i]);
        OWNED char *message = str_fmt("Merge commit '%s'\n", self->work->pulled.items[i]);
        if (!adopt(self, &pulled))
            continue;
        self->parent = pulled;
        if (!commit_changes(self, &self->tree, &self->tree, self->rebase->account, message, err))
            return false;
    }
    return true;
}

/* Ours would be copies under the account's name. */
static bool check_pulled(const struct rebaser *self, struct err *err)
{
    for (size_t i = 0; i < self->work->pulled.count; i++) {
        git_oid pulled = oid_from(self->work->pulled.items[i]);
        if (is_host_commit(self, &pulled))
            continue;
        err_refuse(err,
                   "to merge: the commit %.12s was pulled or merged inside, and your "
                   "repository lacks it",
                   self->work->pulled.items[i]);
        return err_hint(err,
                        "Run `git fetch`, then merge again. Or make all of it the sandbox's own "
                        "work, with `git reset --soft %.12s` inside.",
                        oid_text(&self->work->base).text);
    }
    return true;
}

bool rebase_work(struct staging_repo *staging, const struct work *work, struct rebase *rebase,
                 struct err *err)
{
    struct rebaser self = {.staging = staging, .work = work, .rebase = rebase};
    CLEANUP(commit_list_free) struct commit_list known = {0};
    CLEANUP(commit_list_free) struct commit_list fresh = {0};
    git_oid last, old_bottom = rebase->head, bottom = work->head;
    if (!check_pulled(&self, err) || !staging_tree_of(staging, &work->base, &self.base_tree, err))
        return false;
    if (!take_out_host_changes(&self, &work->tree, true, &last, err))
        return false;
    if (!list_first_parents(&self, &old_bottom, &(struct commit_list){0}, &known, err) ||
        !list_first_parents(&self, &bottom, &known, &fresh, err))
        return false;
    if (!begin(&self, &bottom, err))
        return false;
    for (size_t i = fresh.count; i--;)
        if (!pick_commit(&self, &fresh.ids[i], err))
            return false;
    if (!oid_is_none(&work->head))
        rebase->head = work->head;
    OWNED char *message = str_fmt("Add the uncommitted work of scratch sandbox %s\n", rebase->name);
    git_oid from = self.tree;
    return commit_changes(&self, &from, &last, rebase->account,
                          rebase->message ? rebase->message : message, err) &&
           adopt_pulled(&self, err);
}
