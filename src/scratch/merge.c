/* `scratch merge`, and what the record keeps of earlier merges. */
#include "scratch/merge.h"

#include "events/events.h"
#include "scratch/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>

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
#define MERGED_HEAD "merged_head"     /* and the sandbox's HEAD then, if that is known */

#define BRANCHES "branches"   /* those that --branch has made */
#define DELIVERED "delivered" /* the tip that --no-merge last put on a branch */
#define DELIVERED_TO "delivered_to"

enum {
    PATHS_MAX = 100,
    REF_MAX = 1024,
    GONE_NAMED_MAX = 20,
    HEAD_DIGITS_MIN = 7,
};

void merge_blocker_add(struct merge_blocker *blocker, const char *outcome, const char *why,
                       const char *hint, const char *path)
{
    if (blocker->why && !str_eq(blocker->why, why))
        return;
    blocker->outcome = outcome;
    blocker->why = why;
    blocker->hint = hint;
    if (path && blocker->paths.count < PATHS_MAX && !strs_has(&blocker->paths, path))
        strs_add(&blocker->paths, path);
}

struct merge_state {
    const struct sandbox *sandbox;
    struct scratch *scratch;
    const struct merge_options *options;
    struct staging_repo *staging;
    const struct work *work;
    char *branch, *ref;
    struct rebase rebase;
    json_t *report;
};

void scratch_copy_history(json_t *from, json_t *to)
{
    static const char *const keys[] = {
        "base",  "start", KEY_LACKS, "git_folder", TIP,        TIP_HEAD,     TIP_TREE,
        ADOPTED, MERGED,  MERGED_AS, MERGED_HEAD,  BRANCH_TIP, BRANCH_COMMIT};
    size_t count = COUNT(keys) - (json_at(to, BRANCH_TIP) ? 2 : 0);
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_object_get(from, keys[i]);
        (void)(value ? json_object_set(to, keys[i], value) : json_object_del(to, keys[i]));
    }
}

static git_oid saved_oid(const struct scratch *scratch, const char *key, const git_oid *otherwise)
{
    return *scratch_text(scratch, key) ? oid_from(scratch_text(scratch, key)) : *otherwise;
}

static void save_oid(struct scratch *scratch, const char *key, const git_oid *id)
{
    scratch_set(scratch, key, oid_text(id).text);
}

static bool save_record(const struct merge_state *self, struct err *err)
{
    return self->options->is_dry_run || scratch_save(self->scratch, err);
}

/* The user may have merged the branch with git. */
static void load_last_merge(struct merge_state *self, struct merge *merge)
{
    struct scratch *scratch = self->scratch;
    const git_oid *base = &self->work->base;
    git_oid tip = saved_oid(scratch, TIP, base);
    if (!*scratch_text(scratch, BRANCH_TIP)) { /* a sandbox of version 0.1.0 had only the tip */
        save_oid(scratch, BRANCH_TIP, &tip);
        save_oid(scratch, BRANCH_COMMIT, &tip);
    }
    git_oid commit = saved_oid(scratch, BRANCH_COMMIT, base);
    git_oid branch_tip = saved_oid(scratch, BRANCH_TIP, base);
    if (!oid_same(&branch_tip, base) && history_reaches(self->staging, &tip, &branch_tip) &&
        history_reaches(self->staging, &merge->head, &commit)) {
        if (oid_same(&tip, &branch_tip))
            scratch_set(scratch, MERGED_HEAD, scratch_text(scratch, TIP_HEAD));
        else if (!str_eq(scratch_text(scratch, MERGED), oid_text(&branch_tip).text))
            scratch_set(scratch, MERGED_HEAD, NULL);
        save_oid(scratch, MERGED, &branch_tip);
        save_oid(scratch, MERGED_AS, &commit);
    }
    merge->merged = saved_oid(scratch, MERGED, base);
    merge->merged_as = saved_oid(scratch, MERGED_AS, &merge->merged);
}

/* Forgets the commits of earlier tries that the user has not kept. Otherwise a file that was
 * removed inside since then, such as a key, would still come back in the history. */
static bool forget_unmerged(struct merge_state *self, struct merge *merge, const git_oid *branch,
                            struct err *err)
{
    struct scratch *scratch = self->scratch;
    struct rebase *rebase = &self->rebase;
    const struct work *work = self->work;
    git_oid ours = saved_oid(scratch, BRANCH_COMMIT, &work->base);
    enum earlier_merge earlier;
    bool is_kept = !oid_is_none(branch) && !oid_same(branch, &ours);
    if (!is_kept && !oid_same(&ours, &work->base) &&
        !refs_reach(self->staging, &merge->head, &ours, &is_kept, err))
        return false;
    if (is_kept || oid_same(&rebase->tip, &work->base))
        return true;
    if (!merge_find_earlier(self->staging, merge, &earlier, err))
        return false;
    if (earlier == EARLIER_UNDONE &&
        !refs_reach(self->staging, &merge->head, &merge->merged_as, &is_kept, err))
        return false;
    if (earlier == EARLIER_UNDONE && !is_kept) {
        merge->merged = merge->merged_as = work->base;
        scratch_set(scratch, MERGED, NULL);
        scratch_set(scratch, MERGED_AS, NULL);
    } else if (str_eq(scratch_text(scratch, TIP_TREE), oid_text(&work->tree).text) &&
               (oid_is_none(&work->head) || oid_same(&rebase->head, &work->head))) {
        return true; /* the same work keeps its commits, which the user may have agreed to */
    }
    if (oid_same(&merge->merged, &work->base)) {
        rebase->tip = rebase->head = work->base;
    } else if (json_is_string(json_at(scratch->state, MERGED_HEAD))) {
        rebase->tip = merge->merged;
        rebase->head = saved_oid(scratch, MERGED_HEAD, &work->base);
    }
    return true;
}

/* The record comes before the branch, so that after a kill the branch is never ahead of it. */
static bool make_commits(struct merge_state *self, struct merge *merge, const git_oid *branch,
                         struct err *err)
{
    struct scratch *scratch = self->scratch;
    struct rebase *rebase = &self->rebase;
    OWNED_STRS struct strs adopted = {0};
    rebase_free(rebase);
    rebase->name = scratch->id;
    rebase->message = self->options->squashes ? NULL : self->options->message;
    rebase->tip = saved_oid(scratch, TIP, &self->work->base);
    rebase->head = saved_oid(scratch, TIP_HEAD, &self->work->base);
    if (!forget_unmerged(self, merge, branch, err))
        return false;
    json_to_strs(json_at(scratch->state, ADOPTED), &adopted);
    for (size_t i = 0; i < adopted.count; i++) {
        git_oid commit = oid_from(adopted.items[i]);
        if (history_reaches(self->staging, &rebase->tip, &commit))
            strs_add(&rebase->adopted, adopted.items[i]);
    }
    if (!rebase_work(self->staging, self->work, rebase, err))
        return false;
    save_oid(scratch, TIP, &rebase->tip);
    save_oid(scratch, TIP_HEAD, &rebase->head);
    save_oid(scratch, TIP_TREE, &self->work->tree);
    json_object_set_new(scratch->state, ADOPTED, json_from_strs(&rebase->adopted));
    return save_record(self, err);
}

/* It replaces a branch that is as we left it, and otherwise only moves one forward. */
static bool set_branch(struct merge_state *self, const git_oid *old, const git_oid *new,
                       struct err *err)
{
    const struct staging_repo *staging = self->staging;
    git_oid ours = oid_from(scratch_text(self->scratch, BRANCH_COMMIT));
    bool is_free = oid_is_none(old) || oid_same(old, &ours) || history_reaches(staging, new, old);
    if (oid_same(old, new))
        return true;
    if (!is_free || (!oid_is_none(old) && refs_is_checked_out(staging, self->ref))) {
        err_set(err, "the branch %s is checked out, or has commits of yours", self->branch);
        return err_hint(err, "Rename it with `git branch -m`, then merge again.");
    }
    if (self->options->is_dry_run)
        return true;
    if (!history_import(staging, new, err))
        return false;
    if (!refs_update(staging, self->ref, old, new, "sandbox scratch merge", err))
        return err_hint(err, "The sandbox keeps its work. A branch named plain `sandbox` would be "
                             "in the way, and has to be renamed.");
    save_oid(self->scratch, BRANCH_TIP, &self->rebase.tip);
    save_oid(self->scratch, BRANCH_COMMIT, new);
    return scratch_save(self->scratch, err);
}

static bool list_changes(struct staging_repo *staging, const git_oid *from, const git_oid *to,
                         struct changes *changes, struct err *err)
{
    git_oid before, after;
    return staging_tree_of(staging, from, &before, err) &&
           staging_tree_of(staging, to, &after, err) &&
           changes_between(staging, &before, &after, changes, err);
}

static void check_trust(const struct merge_state *self, json_t *files,
                        struct merge_blocker *blocker)
{
    size_t i;
    json_t *file;
    if (self->options->trusts_all ||
        str_eq(self->options->trusted_tip, oid_text(&self->rebase.tip).text))
        return;
    json_array_foreach (files, i, file)
        if (json_is_true(json_at(file, "executed")))
            merge_blocker_add(blocker, "untrusted", "it has files that the host would execute",
                              "Read them, then merge again with --trust, or run",
                              json_text_at(file, "path"));
}

/* The report's files are those that change in HEAD, or else those of the work as a whole. */
static bool check_out(struct merge_state *self, struct merge *merge, struct err *err)
{
    bool is_planned = !merge->blocker.why && !self->options->only_branch &&
                      !oid_same(&merge->result, &merge->head);
    OWNED_CHANGES struct changes changes = {0};
    if (!list_changes(self->staging, is_planned ? &merge->head : &self->work->base,
                      is_planned ? &merge->result : &self->rebase.tip, &changes, err))
        return false;
    json_t *files = work_describe(self->staging, &changes);
    json_object_set_new(self->report, "files", files);
    if (is_planned)
        check_trust(self, files, &merge->blocker);
    if (!is_planned || merge->blocker.why)
        return true;
    OWNED char *why = str_fmt("merge %s: sandbox scratch merge", self->branch);
    struct checkout checkout = {merge->head, merge->result, &changes, why,
                                self->options->is_dry_run};
    return checkout_run(self->staging, &checkout, &merge->blocker, err);
}

static char *hint_for(const struct merge_state *self, const struct merge *merge)
{
    if (!merge->blocker.why)
        return NULL;
    if (!oid_is_none(&merge->branch_commit))
        return str_fmt("%s `git merge %s`.", merge->blocker.hint, self->branch);
    return str_fmt(
        "HEAD no longer has %.12s, which the sandbox started from, so a branch would bring "
        "that back. Switch to a branch that has it, or run `sandbox scratch diff %s | git "
        "apply --3way`.",
        oid_text(&self->work->base).text, self->scratch->id);
}

static void report_outcome(struct merge_state *self, const struct merge *merge)
{
    bool has_branch = !oid_is_none(&merge->branch_commit);
    const char *outcome = self->options->only_branch               ? "branch"
                          : oid_same(&merge->result, &merge->head) ? "up-to-date"
                                                                   : "merged";
    OWNED char *hint = hint_for(self, merge);
    json_object_update_new(
        self->report,
        json_pack("{s:s?,s:s?,s:s,s:s?,s:s?,s:o}", "branch", has_branch ? self->branch : NULL,
                  "commit", has_branch ? oid_text(&merge->branch_commit).text : NULL, "outcome",
                  merge->blocker.why ? merge->blocker.outcome : outcome, "reason",
                  merge->blocker.why, "hint", hint, "paths",
                  json_from_strs(&merge->blocker.paths)));
}

static bool plan(struct merge_state *self, const git_oid *branch, struct merge *merge,
                 struct err *err)
{
    struct staging_repo *staging = self->staging;
    merge->tip = self->rebase.tip;
    /* The user may have resolved a conflict on the branch. */
    if (!oid_is_none(branch) && history_reaches(staging, branch, &merge->tip))
        merge->tip = *branch;
    if (staging->tree >= 0)
        return merge_plan(staging, merge, err);
    merge_blocker_add(&merge->blocker, "dirty", "the worktree that it came from is gone",
                      "In another worktree, run", staging->top);
    if (oid_is_none(&self->work->base) || git2.git_odb_exists(staging->stored, &self->work->base))
        merge->branch_commit = merge->tip;
    return true;
}

/* With no merge to follow, the branch stays on its base wherever the user still has that. */
static bool plan_only_branch(const struct merge_state *self, struct merge *merge, struct err *err)
{
    const git_oid *base = &self->work->base;
    bool has_base = false;
    if (oid_same(&merge->merged, base) &&
        !refs_reach(self->staging, &merge->head, base, &has_base, err))
        return false;
    if (has_base)
        merge->branch_commit = merge->tip;
    if (oid_is_none(&merge->branch_commit))
        return true;
    strs_free(&merge->blocker.paths);
    merge->blocker = (struct merge_blocker){0};
    return true;
}

static bool plan_as_asked(struct merge_state *self, const git_oid *branch, struct merge *merge,
                          struct err *err)
{
    const struct merge_options *options = self->options;
    if (!plan(self, branch, merge, err) ||
        (options->only_branch && !plan_only_branch(self, merge, err)))
        return false;
    if (merge->blocker.why)
        return true;
    if (options->squashes)
        return merge_squash(self->staging, merge, options->only_branch, err);
    return !options->message || merge_use_message(self->staging, merge, options->only_branch, err);
}

static bool check_head(const struct merge_state *self, const git_oid *head, struct err *err)
{
    const char *expected = self->options->expected_head;
    struct oid_text text = oid_text(head);
    if (!expected || strncasecmp(text.text, expected, strlen(expected)) == 0)
        return true;
    err_refuse(err, "to merge: HEAD is at %s, and not at %s", *text.text ? text.text : "no commit",
               expected);
    err_code(err, CODE_HEAD_MOVED);
    return err_hint(err,
                    "Nothing was changed. `sandbox scratch sync %s` brings the new commits in.",
                    self->scratch->id);
}

/* The record comes before the branch, so that after a kill it is still known for ours. */
static bool claim_branch(struct merge_state *self, const git_oid *head, git_oid *branch,
                         struct err *err)
{
    char normal[REF_MAX];
    OWNED_STRS struct strs ours = {0};
    if (git2.git_reference_normalize_name(normal, sizeof normal, self->ref, 0) < 0 ||
        !str_eq(normal, self->ref) || *self->branch == '-' || str_eq(self->branch, "HEAD"))
        return err_usage(err, "--branch: git allows no branch named \"%.200s\"", self->branch);
    if (!refs_read(self->staging, self->ref, branch, err))
        return false;
    json_to_strs(json_at(self->scratch->state, BRANCHES), &ours);
    if (!self->options->branch || strs_has(&ours, self->branch))
        return true;
    if (oid_is_none(head))
        return err_usage(err, "--branch needs a first commit in the repository");
    if (!oid_is_none(branch)) {
        err_usage(err, "there is a branch %s already", self->branch);
        err_code(err, CODE_NAME_TAKEN);
        return err_hint(err, "Choose another name.");
    }
    strs_add(&ours, self->branch);
    json_object_set_new(self->scratch->state, BRANCHES, json_from_strs(&ours));
    return true;
}

static void add_event(const struct merge_state *self, const struct merge *merge)
{
    bool only_branch = self->options->only_branch;
    if (self->options->is_dry_run || (!only_branch && oid_same(&merge->result, &merge->head)))
        return;
    scratch_add_event(self->scratch, EVENT_SCRATCH_MERGED,
                      json_pack("{s:O,s:O?,s:O?,s:O?}", "outcome", json_at(self->report, "outcome"),
                                "branch", json_at(self->report, "branch"), "commit",
                                json_at(self->report, "commit"), "head",
                                json_at(self->report, "head")));
}

static void merge_free(struct merge *merge)
{
    strs_free(&merge->blocker.paths);
}

static bool apply_to_head(struct merge_state *self, struct merge *merge, const git_oid *branch,
                          struct err *err)
{
    if (!plan_as_asked(self, branch, merge, err))
        return false;
    bool has_branch = !oid_is_none(&merge->branch_commit);
    if (has_branch && !set_branch(self, branch, &merge->branch_commit, err))
        return false;
    if (!check_out(self, merge, err))
        return has_branch && !self->options->is_dry_run && !*err->hint &&
               err_hint(err, "The work is on the branch %s, and your files are as they were.",
                        self->branch);
    report_outcome(self, merge);
    if (merge->blocker.why)
        return true;
    if (!self->options->only_branch && !self->options->is_dry_run)
        json_object_set_new(self->report, "head", json_string(oid_text(&merge->result).text));
    add_event(self, merge);
    if (self->options->only_branch) {
        save_oid(self->scratch, DELIVERED, &self->rebase.tip);
        scratch_set(self->scratch, DELIVERED_TO, self->ref);
        return save_record(self, err);
    }
    save_oid(self->scratch, MERGED, &self->rebase.tip);
    save_oid(self->scratch, MERGED_HEAD, &self->rebase.head);
    save_oid(self->scratch, MERGED_AS, &merge->branch_commit);
    return save_record(self, err) ||
           err_hint(err, "The work is merged, but that could not be recorded. Merge again.");
}

static bool attempt(struct merge_state *self, struct err *err)
{
    OWNED_STRS struct strs undone = {0};
    CLEANUP(merge_free)
    struct merge merge = {.work = self->work,
                          .rebase = &self->rebase,
                          .branch = self->branch,
                          .message = self->options->message};
    git_oid branch;
    if (!scratch_open_host(self->sandbox, self->scratch, self->staging, err))
        return false;
    if (!refs_read(self->staging, "HEAD", &merge.head, err) ||
        !check_head(self, &merge.head, err) || !claim_branch(self, &merge.head, &branch, err))
        return false;
    json_object_set_new(self->report, "head",
                        oid_is_none(&merge.head) ? json_null()
                                                 : json_string(oid_text(&merge.head).text));
    load_last_merge(self, &merge);
    if (!make_commits(self, &merge, &branch, err))
        return false;
    if (!oid_same(&self->rebase.tip, &self->work->base) &&
        !apply_to_head(self, &merge, &branch, err))
        return false;
    rebase_list_undone(self->staging, self->work, &undone);
    json_object_update_new(self->report, json_pack("{s:s,s:o,s:o}", "work_commit",
                                                   oid_text(&self->rebase.tip).text, "entangled",
                                                   json_from_strs(&self->rebase.entangled),
                                                   "undone_inside", json_from_strs(&undone)));
    return true;
}

/* The user's git may move HEAD, lock a ref or repack the objects meanwhile. */
static bool attempt_with_retry(struct merge_state *self, struct err *err)
{
    struct backoff backoff = {0};
    for (int tries = 1; !attempt(self, err); tries++) {
        if (err->cause == ENOENT && tries < STAGING_TRIES)
            err_transient(err);
        if (!backoff_retry(&backoff, err))
            return false;
        staging_close(self->staging);
        if (!scratch_open_staging(self->sandbox, self->scratch, self->staging, err))
            return false;
    }
    return true;
}

/* As a job, so that neither Ctrl-C nor a kill of the caller leaves the files half changed. */
static bool merge_work(void *context, struct buf *output, struct err *err)
{
    struct merge_state *self = context;
    OWNED_FD int lock = staging_lock(self->staging->top, STAGING_MERGING, err);
    OWNED_GIT(git_signature) *account = NULL;
    staging_arm_fifo_alarm();
    if (lock < 0 || !scratch_signature(self->scratch, &account, err))
        return false;
    self->rebase.account = account;
    bool ok = attempt_with_retry(self, err);
    rebase_free(&self->rebase);
    staging_close(self->staging);
    buf_add_json(output, self->report, JSON_COMPACT);
    return ok;
}

static bool list_running(const struct sandbox *sandbox, struct strs *running, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    return sandbox_inspect(sandbox, &container, err) &&
           activity_list(sandbox, &container, running, err);
}

/* The merge leaves out what went in uncommitted, and the work may need it. */
static void name_files_gone_from_host(struct fetched_work *fetched)
{
    struct work *work = &fetched->work;
    for (size_t i = 0, named = 0; i < work->host_changes.count && named < GONE_NAMED_MAX; i++) {
        const struct change *added = &work->host_changes.items[i];
        OWNED char *path = path_join(fetched->staging.top, added->path);
        if (added->before.mode || changes_at(&work->changes, added->path) ||
            file_exists(AT_FDCWD, path))
            continue;
        named++;
        strs_addf(&work->unsaved, "%.300s, which went in uncommitted and is gone from the host",
                  added->path);
    }
}

json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch,
                      const struct merge_options *options, struct err *err)
{
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    OWNED_STRS struct strs running = {0};
    OWNED_BUF struct buf text = {0};
    const char *expected = options->expected_head;
    if (expected && (strlen(expected) < HEAD_DIGITS_MIN ||
                     expected[strspn(expected, "0123456789abcdefABCDEF")])) {
        err_usage(err, "--expect-head needs a commit's id, or at least %d digits of it",
                  HEAD_DIGITS_MIN);
        return NULL;
    }
    /* Before the files are read: a run that ends in between was still half done. */
    if (!sandbox_connect(sandbox, err) || !list_running(sandbox, &running, err))
        return NULL;
    if (!scratch_fetch_work(sandbox, scratch, &fetched, err))
        return NULL;
    if (!work_is_finished(&fetched.work, err)) {
        err_context(err, "refusing to merge %s", scratch->id);
        err_code(err, CODE_NOT_MERGED);
        err->kind = ERR_REFUSED;
        return NULL;
    }
    name_files_gone_from_host(&fetched);
    OWNED_JSON json_t *report =
        json_pack("{s:s,s:n,s:n,s:s,s:n,s:n,s:[],s:[],s:o,s:o}", "id", scratch->id, "branch",
                  "commit", "outcome", "nothing", "reason", "hint", "paths", "files", "left_inside",
                  json_from_strs(&fetched.work.unsaved), "running", json_from_strs(&running));
    json_object_set_new(report, "dry_run", json_boolean(options->is_dry_run));
    OWNED char *branch =
        options->branch ? str_dup(options->branch) : str_fmt("sandbox/%s", scratch->id);
    OWNED char *ref = str_fmt("refs/heads/%s", branch);
    struct merge_state self = {sandbox,       scratch, options, &fetched.staging,
                               &fetched.work, branch,  ref,     .report = report};
    return job_run(merge_work, &self, &text, err) ? json_from_buf(&text) : NULL;
}

static bool is_delivered(const struct staging_repo *staging, const struct scratch *scratch,
                         const git_oid *head, const git_oid *commit)
{
    git_oid branch;
    bool is_reached;
    if (!str_eq(scratch_text(scratch, DELIVERED), scratch_text(scratch, TIP)))
        return false;
    return refs_read(staging, scratch_text(scratch, DELIVERED_TO), &branch, ERR_IGNORED) &&
           refs_reach(staging, oid_is_none(&branch) ? head : &branch, commit, &is_reached,
                      ERR_IGNORED) &&
           is_reached;
}

bool scratch_is_merged(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct fetched_work *fetched)
{
    struct staging_repo *staging = &fetched->staging;
    const struct work *work = &fetched->work;
    git_oid head, branch, tip = saved_oid(scratch, TIP, &work->base);
    bool needs_commits = work_is_only_committed(staging, work);
    if (!work->changes.count && !needs_commits)
        return true;
    if (!str_eq(scratch_text(scratch, TIP_TREE), oid_text(&work->tree).text) ||
        (needs_commits && !str_eq(scratch_text(scratch, TIP_HEAD), oid_text(&work->head).text)))
        return false;
    if (oid_same(&tip, &work->base))
        return true;
    OWNED char *ref = str_fmt(REFS_OURS "%s", scratch->id);
    if (!scratch_open_host(sandbox, scratch, staging, ERR_IGNORED) ||
        !refs_read(staging, "HEAD", &head, ERR_IGNORED) ||
        !refs_read(staging, ref, &branch, ERR_IGNORED))
        return false;
    git_oid branch_tip = saved_oid(scratch, BRANCH_TIP, &tip),
            merged = saved_oid(scratch, MERGED, &work->base);
    git_oid commit = oid_same(&branch_tip, &tip) ? saved_oid(scratch, BRANCH_COMMIT, &tip) : tip;
    if (history_reaches(staging, &head, &commit) || is_delivered(staging, scratch, &head, &commit))
        return true;
    /* After a switch to another branch, or a rebase, ours still has it and then stays. */
    if (oid_same(&merged, &tip) && history_reaches(staging, &branch, &commit))
        return true;
    return three_way_is_contained(staging, &work->base, &tip, &head, ERR_IGNORED);
}

void scratch_remove_merged_branch(const struct sandbox *sandbox, const struct scratch *scratch,
                                  struct fetched_work *fetched)
{
    struct err err;
    struct staging_repo *staging = &fetched->staging;
    OWNED char *ref = str_fmt(REFS_OURS "%s", scratch->id);
    OWNED_STRS struct strs tips = {0};
    git_oid head, branch;
    if (!*scratch_text(scratch, TIP) ||
        (!staging->own && !scratch_open_staging(sandbox, scratch, staging, &err)))
        return;
    if (!scratch_open_host(sandbox, scratch, staging, &err) ||
        !refs_read(staging, "HEAD", &head, &err) || !refs_read(staging, ref, &branch, &err))
        return;
    if (oid_is_none(&branch) || !history_reaches(staging, &head, &branch) ||
        refs_is_checked_out(staging, ref))
        return;
    /* A detached HEAD keeps nothing once it moves on. */
    if (!refs_list_tips(staging, &tips, &err) || !strs_has(&tips, oid_text(&head).text))
        return;
    for (struct backoff backoff = {0};
         !refs_update(staging, ref, &branch, &(git_oid){0}, "", &err);) {
        if (!backoff_retry(&backoff, &err)) {
            log_warning("the branch sandbox/%s stays: %s", scratch->id, err.text);
            return;
        }
    }
}
