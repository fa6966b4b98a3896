#include "lifecycle/scratch/merge.h"

#include "host/job.h"
#include "lifecycle/scratch/transfer.h"
#include "scratch/git_folder.h"
#include "scratch/history.h"
#include "scratch/merge.h"
#include "scratch/replay.h"

struct homecoming {
    struct scratch *scratch;
    struct harvest *harvest;
    git_signature *account;
    json_t *report;
};

/* The record comes before the branch, so that after a kill the branch is never ahead of it. */
static bool make_commits(struct homecoming *self, git_oid *tip, struct err *err)
{
    struct scratch *scratch = self->scratch;
    const struct work *work = &self->harvest->work;
    bool is_first = !*scratch_text(scratch, "tip_tree");
    struct replay replay = {
        .account = self->account,
        .name = scratch->id,
        .tip = is_first ? work->base : oid_from(scratch_text(scratch, "tip")),
        .seen = is_first ? work->base : oid_from(scratch_text(scratch, "tip_head")),
    };
    bool ok = replay_work(&self->harvest->depot, work, &replay, err);
    json_object_set_new(self->report, "entangled", json_from_strs(&replay.entangled));
    strs_free(&replay.entangled);
    *tip = replay.tip;
    scratch_set(scratch, "tip", oid_text(tip).text);
    scratch_set(scratch, "tip_head", oid_text(&replay.seen).text);
    scratch_set(scratch, "tip_tree", oid_text(&work->tree).text);
    if (oid_same(tip, &work->base))
        scratch_set(scratch, "merged", oid_text(tip).text);
    return ok && scratch_save(scratch, err);
}

static bool describe(struct homecoming *self, const git_oid *tip, struct err *err)
{
    struct depot *depot = &self->harvest->depot;
    OWNED_CHANGES struct changes changes = {0};
    git_oid before, after;
    if (!depot_tree_of(depot, &self->harvest->work.base, &before, err) ||
        !depot_tree_of(depot, tip, &after, err) ||
        !changes_between(depot, &before, &after, &changes, err))
        return false;
    json_object_set_new(self->report, "files", work_describe(depot, &changes));
    return true;
}

static bool land(struct homecoming *self, const git_oid *tip, struct err *err)
{
    struct depot *depot = &self->harvest->depot;
    OWNED_CHANGES struct changes lent = {0};
    OWNED char *branch = str_fmt("sandbox/%s", self->scratch->id);
    struct merge merge = {.account = self->account, .branch = branch, .tip = *tip, .lent = &lent};
    bool ok =
        describe(self, tip, err) && replay_lent(depot, &self->harvest->work, &lent, err) &&
        history_set_branch(depot, branch, &merge.tip, err) &&
        (merge_branch(depot, &merge, err) ||
         err_cure(err, "The work is on the branch %s, and your files are as they were.", branch));
    if (ok)
        json_object_update_new(
            self->report, json_pack("{s:s,s:s,s:s,s:s?,s:o}", "branch", branch, "commit",
                                    oid_text(&merge.tip).text, "outcome", merge.outcome, "reason",
                                    merge.why, "paths", json_from_strs(&merge.paths)));
    strs_free(&merge.paths);
    if (!ok || merge.why)
        return ok;
    scratch_set(self->scratch, "merged", oid_text(tip).text);
    return scratch_save(self->scratch, err);
}

static bool carry_undoings(struct homecoming *self, struct err *err)
{
    struct depot *depot = &self->harvest->depot;
    OWNED_CHANGES struct changes lent = {0};
    OWNED_STRS struct strs left = {0};
    OWNED char *branch = str_fmt("sandbox/%s", self->scratch->id);
    struct merge merge = {.account = self->account, .branch = branch, .lent = &lent};
    bool ok = replay_lent(depot, &self->harvest->work, &lent, err) &&
              merge_undoings(depot, &self->harvest->work, &merge, &left, err);
    strs_free(&merge.paths);
    json_object_set_new(self->report, "undone_inside", json_from_strs(&left));
    if (str_eq(merge.outcome, "merged"))
        json_object_set_new(self->report, "outcome", json_string(merge.outcome));
    return ok;
}

/* As a job, so that neither Ctrl-C nor a kill of the caller leaves the files half changed. */
static bool bring_back(void *context, struct buf *output, struct err *err)
{
    struct homecoming *self = context;
    const struct depot *depot = &self->harvest->depot;
    const char *name = scratch_text(self->scratch, "git_name"),
               *email = scratch_text(self->scratch, "git_email");
    OWNED char *key = str_fmt("merge-%s", state_key(depot->top).text);
    OWNED_FD int lock = state_lock(key, err);
    OWNED_GIT(git_signature) *account = NULL;
    depot_stay_alert();
    if (lock < 0 ||
        !git_ok(git2.git_signature_now(&account, name, email), err, "the git identity") ||
        !git_ok(git2.git_repository_set_ident(depot->host, name, email), err, "the git identity"))
        return false;
    self->account = account;
    git_oid tip;
    if (!make_commits(self, &tip, err) ||
        (!oid_same(&tip, &self->harvest->work.base) && !land(self, &tip, err)) ||
        (!*json_text_at(self->report, "reason") && !carry_undoings(self, err)))
        return false;
    buf_add_json(output, self->report, JSON_COMPACT);
    return true;
}

json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch, struct err *err)
{
    OWNED_HARVEST struct harvest harvest = HARVEST_NONE;
    OWNED_BUF struct buf text = {0};
    if (!scratch_collect(sandbox, scratch, &harvest, err) ||
        !git_folder_check(&harvest.depot, &sandbox->layout, err))
        return NULL;
    OWNED_JSON json_t *report =
        json_pack("{s:s,s:n,s:n,s:s,s:n,s:[],s:[],s:[],s:[],s:o}", "id", scratch->id, "branch",
                  "commit", "outcome", "nothing", "reason", "paths", "files", "entangled",
                  "undone_inside", "left_inside", json_from_strs(&harvest.work.aside));
    struct homecoming self = {.scratch = scratch, .harvest = &harvest, .report = report};
    return job_run(bring_back, &self, &text, err) ? json_from_buf(&text) : NULL;
}
