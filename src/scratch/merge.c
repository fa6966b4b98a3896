#include "scratch/merge.h"

#include "base/log.h"
#include "container/activity.h"
#include "os/job.h"
#include "os/patience.h"
#include "scratch/checkout.h"
#include "scratch/git_folder.h"
#include "scratch/history.h"
#include "scratch/merge_plan.h"
#include "scratch/reftable.h"
#include "scratch/three_way.h"

#include <errno.h>

/* The record's keys. The work is first made into commits on its base, of which `tip` is the last.
 * The branch has those, or copies of them on the user's HEAD. */
#define TIP "tip"
#define TIP_HEAD "tip_head" /* the sandbox's HEAD then */
#define TIP_TREE "tip_tree" /* and its files */
#define ADOPTED "adopted"
#define BRANCH_TIP "branch_tip"       /* the tip that the branch was last made from */
#define BRANCH_COMMIT "branch_commit" /* and what it was set to */
#define MERGED "merged"               /* the tip that was last merged */
#define MERGED_AS "merged_as"         /* and the branch's commit then */

struct merging {
    const struct sandbox *sandbox;
    struct scratch *scratch;
    const struct merge_options *options;
    struct depot *depot;
    const struct work *work;
    char *branch, *ref;
    struct replay replay;
    json_t *report;
};

static git_oid recorded(const struct scratch *scratch, const char *key, const git_oid *otherwise)
{
    return *scratch_text(scratch, key) ? oid_from(scratch_text(scratch, key)) : *otherwise;
}

static void record(struct scratch *scratch, const char *key, const git_oid *id)
{
    scratch_set(scratch, key, oid_text(id).text);
}

static bool open_host(const struct sandbox *sandbox, const struct scratch *scratch,
                      struct depot *depot, struct err *err)
{
    if (depot->host)
        return true;
    if (!depot_open_host(depot, err) || !git_folder_check(depot, &sandbox->layout, err))
        return false;
    if (depot_has_reftable(depot))
        depot->reftable = reftable_open(sandbox, scratch, depot);
    return git_ok(git2.git_repository_set_ident(depot->host, scratch_text(scratch, "git_name"),
                                                scratch_text(scratch, "git_email")),
                  err, "the git identity");
}

/* The record comes before the branch, so that after a kill the branch is never ahead of it. */
static bool make_commits(struct merging *self, struct err *err)
{
    struct scratch *scratch = self->scratch;
    struct replay *replay = &self->replay;
    replay->name = scratch->id;
    replay->tip = recorded(scratch, TIP, &self->work->base);
    replay->seen = recorded(scratch, TIP_HEAD, &self->work->base);
    replay_free(replay);
    json_to_strs(json_at(scratch->record, ADOPTED), &replay->adopted);
    if (!*scratch_text(scratch, BRANCH_TIP)) { /* a sandbox of version 0.1.0 had only the tip */
        record(scratch, BRANCH_TIP, &replay->tip);
        record(scratch, BRANCH_COMMIT, &replay->tip);
    }
    if (!replay_work(self->depot, self->work, replay, err))
        return false;
    record(scratch, TIP, &replay->tip);
    record(scratch, TIP_HEAD, &replay->seen);
    record(scratch, TIP_TREE, &self->work->tree);
    json_object_set_new(scratch->record, ADOPTED, json_from_strs(&replay->adopted));
    return scratch_save(scratch, err);
}

/* The user may have merged the branch with git. */
static void load_last_merge(struct merging *self, struct merge *merge)
{
    struct scratch *scratch = self->scratch;
    const git_oid *base = &self->work->base;
    git_oid commit = recorded(scratch, BRANCH_COMMIT, base),
            tip = recorded(scratch, BRANCH_TIP, base);
    if (!oid_same(&tip, base) && history_reaches(self->depot, &merge->head, &commit)) {
        record(scratch, MERGED, &tip);
        record(scratch, MERGED_AS, &commit);
    }
    merge->merged = recorded(scratch, MERGED, base);
    merge->merged_as = recorded(scratch, MERGED_AS, &merge->merged);
}

/* It replaces a branch that is as we left it, and otherwise only moves one forward. */
static bool set_branch(struct merging *self, const git_oid *old, const git_oid *new,
                       struct err *err)
{
    const struct depot *depot = self->depot;
    git_oid ours = oid_from(scratch_text(self->scratch, BRANCH_COMMIT));
    bool is_free = oid_is_none(old) || oid_same(old, &ours) || history_reaches(depot, new, old);
    if (oid_same(old, new))
        return true;
    if (!is_free || (!oid_is_none(old) && refs_is_checked_out(depot, self->ref))) {
        err_set(err, "the branch %s is checked out, or has commits of yours", self->branch);
        return err_cure(err, "Rename it with `git branch -m`, then merge again.");
    }
    if (!history_import(depot, new, err))
        return false;
    if (!refs_update(depot, self->ref, old, new, "sandbox scratch merge", err))
        return err_cure(err, "The sandbox keeps its work. A branch named plain `sandbox` would be "
                             "in the way, and has to be renamed.");
    record(self->scratch, BRANCH_TIP, &self->replay.tip);
    record(self->scratch, BRANCH_COMMIT, new);
    return scratch_save(self->scratch, err);
}

static bool list_changes(struct depot *depot, const git_oid *from, const git_oid *to,
                         struct changes *changes, struct err *err)
{
    git_oid before, after;
    return depot_tree_of(depot, from, &before, err) && depot_tree_of(depot, to, &after, err) &&
           changes_between(depot, &before, &after, changes, err);
}

static void check_trust(const struct merging *self, json_t *files, struct obstacle *obstacle)
{
    size_t i;
    json_t *file;
    if (self->options->trusts_all ||
        str_eq(self->options->trusted_tip, oid_text(&self->replay.tip).text))
        return;
    json_array_foreach (files, i, file)
        if (json_is_true(json_at(file, "executed")))
            obstacle_add(obstacle, "untrusted", "it has files that the host would execute",
                         "Read them, then merge again with --trust, or run",
                         json_text_at(file, "path"));
}

/* The report's files are those that change in HEAD, or else those of the work as a whole. */
static bool check_out(struct merging *self, struct merge *merge, struct err *err)
{
    bool is_planned = !merge->obstacle.why && !oid_same(&merge->result, &merge->head);
    OWNED_CHANGES struct changes changes = {0};
    if (!list_changes(self->depot, is_planned ? &merge->head : &self->work->base,
                      is_planned ? &merge->result : &self->replay.tip, &changes, err))
        return false;
    json_t *files = work_describe(self->depot, &changes);
    json_object_set_new(self->report, "files", files);
    if (is_planned)
        check_trust(self, files, &merge->obstacle);
    if (!is_planned || merge->obstacle.why)
        return true;
    OWNED char *why = str_fmt("merge %s: sandbox scratch merge", self->branch);
    struct checkout checkout = {merge->head, merge->result, &changes, why};
    return checkout_run(self->depot, &checkout, &merge->obstacle, err);
}

static char *hint_for(const struct merging *self, const struct merge *merge)
{
    if (!merge->obstacle.why)
        return NULL;
    if (!oid_is_none(&merge->branch_tip))
        return str_fmt("%s `git merge %s`.", merge->obstacle.hint, self->branch);
    return str_fmt(
        "HEAD no longer has %.12s, which the sandbox started from, so a branch would bring "
        "that back. Switch to a branch that has it, or run `sandbox scratch diff %s | git "
        "apply --3way`.",
        oid_text(&self->work->base).text, self->scratch->id);
}

static void report_outcome(struct merging *self, const struct merge *merge)
{
    bool has_branch = !oid_is_none(&merge->branch_tip);
    const char *outcome = oid_same(&merge->result, &merge->head) ? "up-to-date" : "merged";
    OWNED char *hint = hint_for(self, merge);
    json_object_update_new(
        self->report,
        json_pack("{s:s?,s:s?,s:s,s:s?,s:s?,s:o}", "branch", has_branch ? self->branch : NULL,
                  "commit", has_branch ? oid_text(&merge->branch_tip).text : NULL, "outcome",
                  merge->obstacle.why ? merge->obstacle.outcome : outcome, "reason",
                  merge->obstacle.why, "hint", hint, "paths",
                  json_from_strs(&merge->obstacle.paths)));
}

static bool plan(struct merging *self, const git_oid *branch, struct merge *merge, struct err *err)
{
    struct depot *depot = self->depot;
    if (!refs_read(depot, "HEAD", &merge->head, err))
        return false;
    /* The user may have resolved a conflict on the branch. */
    if (!oid_is_none(branch) && history_reaches(depot, branch, &merge->tip))
        merge->tip = *branch;
    load_last_merge(self, merge);
    if (depot->tree >= 0)
        return merge_plan(depot, merge, err);
    obstacle_add(&merge->obstacle, "dirty", "the worktree that it came from is gone",
                 "In another worktree, run", depot->top);
    if (oid_is_none(&self->work->base) || git2.git_odb_exists(depot->stored, &self->work->base))
        merge->branch_tip = merge->tip;
    return true;
}

static void merge_free(struct merge *merge)
{
    strs_free(&merge->obstacle.paths);
}

static bool land(struct merging *self, struct err *err)
{
    git_oid branch;
    CLEANUP(merge_free)
    struct merge merge = {.work = self->work,
                          .replay = &self->replay,
                          .branch = self->branch,
                          .tip = self->replay.tip};
    if (!refs_read(self->depot, self->ref, &branch, err) || !plan(self, &branch, &merge, err))
        return false;
    bool has_branch = !oid_is_none(&merge.branch_tip);
    if (has_branch && !set_branch(self, &branch, &merge.branch_tip, err))
        return false;
    if (!check_out(self, &merge, err))
        return has_branch && !*err->cure &&
               err_cure(err, "The work is on the branch %s, and your files are as they were.",
                        self->branch);
    report_outcome(self, &merge);
    if (merge.obstacle.why)
        return true;
    record(self->scratch, MERGED, &self->replay.tip);
    record(self->scratch, MERGED_AS, &merge.branch_tip);
    return scratch_save(self->scratch, err);
}

static bool attempt(struct merging *self, struct err *err)
{
    OWNED_STRS struct strs undone = {0};
    if (!open_host(self->sandbox, self->scratch, self->depot, err) || !make_commits(self, err))
        return false;
    if (!oid_same(&self->replay.tip, &self->work->base) && !land(self, err))
        return false;
    replay_list_undone(self->depot, self->work, &undone);
    json_object_update_new(self->report, json_pack("{s:s,s:o,s:o}", "work_commit",
                                                   oid_text(&self->replay.tip).text, "entangled",
                                                   json_from_strs(&self->replay.entangled),
                                                   "undone_inside", json_from_strs(&undone)));
    return true;
}

/* The user's git may move HEAD, lock a ref or repack the objects meanwhile. */
static bool attempt_patiently(struct merging *self, struct err *err)
{
    struct patience patience = {0};
    for (int tries = 1; !attempt(self, err); tries++) {
        if (err->cause == ENOENT && tries < DEPOT_TRIES)
            err_may_pass(err);
        if (!patience_again(&patience, err))
            return false;
        depot_close(self->depot);
        if (!scratch_open_depot(self->sandbox, self->scratch, self->depot, err))
            return false;
    }
    return true;
}

/* As a job, so that neither Ctrl-C nor a kill of the caller leaves the files half changed. */
static bool merge_work(void *context, struct buf *output, struct err *err)
{
    struct merging *self = context;
    OWNED_FD int lock = depot_lock(self->depot->top, DEPOT_MERGING, err);
    OWNED_GIT(git_signature) *account = NULL;
    depot_stay_alert();
    if (lock < 0 ||
        !git_ok(git2.git_signature_now(&account, scratch_text(self->scratch, "git_name"),
                                       scratch_text(self->scratch, "git_email")),
                err, "the git identity"))
        return false;
    self->replay.account = account;
    bool ok = attempt_patiently(self, err);
    replay_free(&self->replay);
    depot_close(self->depot);
    buf_add_json(output, self->report, JSON_COMPACT);
    return ok;
}

static bool list_running(const struct sandbox *sandbox, struct strs *running, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    return sandbox_inspect(sandbox, &container, err) &&
           activity_list(sandbox, container, running, err);
}

json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch,
                      const struct merge_options *options, struct err *err)
{
    OWNED_HARVEST struct harvest harvest = HARVEST_NONE;
    OWNED_STRS struct strs running = {0};
    OWNED_BUF struct buf text = {0};
    /* Before the files are read: a run that ends in between was still half done. */
    if (!sandbox_connect(sandbox, err) || !list_running(sandbox, &running, err))
        return NULL;
    if (!scratch_collect(sandbox, scratch, &harvest, err))
        return NULL;
    if (!work_is_finished(&harvest.work, err)) {
        err_context(err, "refusing to merge %s", scratch->id);
        err->kind = ERR_REFUSED;
        return NULL;
    }
    OWNED_JSON json_t *report =
        json_pack("{s:s,s:n,s:n,s:s,s:n,s:n,s:[],s:[],s:o,s:o}", "id", scratch->id, "branch",
                  "commit", "outcome", "nothing", "reason", "hint", "paths", "files", "left_inside",
                  json_from_strs(&harvest.work.aside), "running", json_from_strs(&running));
    OWNED char *branch = str_fmt("sandbox/%s", scratch->id);
    OWNED char *ref = str_fmt("refs/heads/%s", branch);
    struct merging self = {sandbox,       scratch, options, &harvest.depot,
                           &harvest.work, branch,  ref,     .report = report};
    return job_run(merge_work, &self, &text, err) ? json_from_buf(&text) : NULL;
}

bool scratch_is_merged(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct harvest *harvest)
{
    struct err unknown;
    struct depot *depot = &harvest->depot;
    const struct work *work = &harvest->work;
    git_oid head, branch, tip = recorded(scratch, TIP, &work->base);
    if (!work->changes.count && !work_is_only_committed(depot, work))
        return true;
    if (!str_eq(scratch_text(scratch, TIP_TREE), oid_text(&work->tree).text) ||
        (!work->changes.count &&
         !str_eq(scratch_text(scratch, TIP_HEAD), oid_text(&work->head).text)))
        return false;
    if (oid_same(&tip, &work->base))
        return true;
    OWNED char *ref = str_fmt(REFS_OURS "%s", scratch->id);
    if (!open_host(sandbox, scratch, depot, &unknown) ||
        !refs_read(depot, "HEAD", &head, &unknown) || !refs_read(depot, ref, &branch, &unknown))
        return false;
    git_oid branch_tip = recorded(scratch, BRANCH_TIP, &tip),
            merged = recorded(scratch, MERGED, &work->base);
    git_oid commit = oid_same(&branch_tip, &tip) ? recorded(scratch, BRANCH_COMMIT, &tip) : tip;
    if (history_reaches(depot, &head, &commit))
        return true;
    /* After a switch to another branch, or a rebase, ours still has it and then stays. */
    if (oid_same(&merged, &tip) && history_reaches(depot, &branch, &commit))
        return true;
    return three_way_is_contained(depot, &work->base, &tip, &head, &unknown);
}

void scratch_remove_merged_branch(const struct sandbox *sandbox, const struct scratch *scratch,
                                  struct harvest *harvest)
{
    struct err err;
    struct depot *depot = &harvest->depot;
    OWNED char *ref = str_fmt(REFS_OURS "%s", scratch->id);
    git_oid head, branch;
    if (!*scratch_text(scratch, TIP) ||
        (!depot->own && !scratch_open_depot(sandbox, scratch, depot, &err)))
        return;
    if (!open_host(sandbox, scratch, depot, &err) || !refs_read(depot, "HEAD", &head, &err) ||
        !refs_read(depot, ref, &branch, &err))
        return;
    if (oid_is_none(&branch) || !history_reaches(depot, &head, &branch) ||
        refs_is_checked_out(depot, ref))
        return;
    for (struct patience patience = {0};
         !refs_update(depot, ref, &branch, &(git_oid){0}, "", &err);) {
        if (!patience_again(&patience, &err)) {
            log_warning("the branch sandbox/%s stays: %s", scratch->id, err.text);
            return;
        }
    }
}
