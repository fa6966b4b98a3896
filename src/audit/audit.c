#include "audit/audit.h"

#include "audit/report.h"
#include "base/clock.h"
#include "base/log.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    REVERT_ROUNDS_MAX = 12
};

struct audit {
    const struct audit_scope *scope;
    struct baseline baseline;
    struct sweep sweep;
    struct comparison found;
    bool is_live; /* a container may be running */
};
#define OWNED_AUDIT CLEANUP(audit_free)

static void audit_free(struct audit *audit)
{
    comparison_free(&audit->found);
    sweep_free(&audit->sweep);
    baseline_close(&audit->baseline);
}

/* Another `up` may be between its baseline and its container's start. */
static bool is_another_starting(const struct audit *audit)
{
    const char *login;
    json_t *starter;
    json_object_foreach (audit->baseline.running, login, starter) {
        pid_t pid = (pid_t)json_integer_value(starter);
        if (!str_eq(login, audit->scope->login) && pid > 0 && pid != getpid() && kill(pid, 0) == 0)
            return true;
    }
    return false;
}

static bool open_audit(struct audit *audit, bool afresh, struct err *err)
{
    struct baseline *baseline = &audit->baseline;
    if (!baseline_open(baseline, audit->scope->layout->workspace, afresh, err))
        return false;
    audit->is_live = audit->scope->others_up || is_another_starting(audit);
    /* A container was started behind our back. */
    if (baseline->settled && audit->is_live) {
        baseline->settled = false;
        baseline_open_span(baseline, baseline->stopped);
    }
    int64_t ended = json_object_size(baseline->running) ? clock_wall_us() : baseline->stopped;
    if (!baseline->settled)
        baseline_end_span(baseline, audit->is_live ? INT64_MAX : ended);
    return true;
}

static void look(struct audit *audit, const struct strs *trees, enum effort effort)
{
    sweep_free(&audit->sweep);
    audit->sweep = (struct sweep){.layout = audit->scope->layout,
                                  .pin = audit->scope->pin,
                                  .trees = trees,
                                  .effort = effort,
                                  .copies = audit->baseline.copies,
                                  .covered_depth = audit->baseline.depth,
                                  .since = baseline_last_span(&audit->baseline, &(int64_t){0}),
                                  .hints = audit->baseline.places};
    sweep_run(&audit->sweep);
}

static void examine(struct audit *audit, enum effort effort)
{
    look(audit, &audit->baseline.trees, effort);
    comparison_free(&audit->found);
    compare(&audit->baseline, &audit->sweep, &audit->found);
}

/* With every container gone, the findings are final, and what changes next is the host's doing. */
static void settle(struct audit *audit)
{
    struct baseline *baseline = &audit->baseline;
    if (audit->is_live || audit->sweep.limit)
        return;
    baseline_adopt(baseline, &audit->sweep);
    json_object_clear(baseline->held);
    json_object_update(baseline->held, audit->found.held);
    json_array_clear(baseline->commits);
    json_array_extend(baseline->commits, audit->found.commits);
    json_object_clear(baseline->running);
    if (audit->sweep.effort == EFFORT_FULL)
        json_array_clear(baseline->spans);
    baseline->settled = true;
    baseline->stopped = clock_wall_us();
}

static bool save_and_tidy(struct audit *audit, struct err *err)
{
    if (!baseline_save(&audit->baseline, err))
        return false;
    baseline_drop_unused_copies(&audit->baseline);
    return true;
}

static void allow_email(struct baseline *baseline, const char *email)
{
    OWNED char *lower = str_dup(email);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    json_object_set_new_nocheck(baseline->emails, lower, json_true());
}

static void allow_emails(struct audit *audit, const char *git_email)
{
    const struct account *account = &audit->scope->pin->account;
    OWNED char *address =
        str_fmt("%lld+%s@users.noreply.github.com", (long long)account->id, account->login);
    if (git_email)
        allow_email(&audit->baseline, git_email);
    if (account->id) {
        allow_email(&audit->baseline, address);
        allow_email(&audit->baseline, strchr(address, '+') + 1);
    }
}

static void take_baseline(struct audit *audit)
{
    struct baseline *baseline = &audit->baseline;
    if (!json_object_size(baseline->held))
        strs_free(&baseline->trees);
    trees_add(&baseline->trees, audit->scope->layout);
    look(audit, &baseline->trees, EFFORT_SURFACE);
    baseline_adopt(baseline, &audit->sweep);
    json_object_clear(baseline->emails);
    baseline_open_span(baseline, clock_wall_us());
    baseline->settled = false;
}

/* An instance may bring a projects folder that the running ones do not have. */
static void join_baseline(struct audit *audit)
{
    struct baseline *baseline = &audit->baseline;
    const char *projects = audit->scope->layout->projects;
    baseline_end_span(baseline, INT64_MAX);
    if (!projects || trees_holding(&baseline->trees, projects))
        return;
    OWNED_STRS struct strs added = {0};
    strs_add(&added, projects);
    look(audit, &added, EFFORT_SURFACE);
    json_object_update_missing(baseline->items, audit->sweep.items);
    trees_add(&baseline->trees, audit->scope->layout);
    if (audit->sweep.depth < baseline->depth)
        baseline->depth = audit->sweep.depth;
}

bool audit_begin(const struct audit_scope *scope, const char *git_email, struct err *err)
{
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    struct baseline *baseline = &audit.baseline;
    if (!open_audit(&audit, false, err))
        return false;
    /* The last container ended without a `down`. */
    if (baseline->exists && !baseline->settled && !audit.is_live) {
        examine(&audit, EFFORT_BRISK);
        settle(&audit);
    }
    if (!baseline->exists || baseline->settled)
        take_baseline(&audit);
    else
        join_baseline(&audit);
    allow_emails(&audit, git_email);
    json_object_set_new(baseline->running, scope->login, json_integer(getpid()));
    if (json_object_size(baseline->held) || json_array_size(baseline->commits))
        log_warning("the audit has findings from before; `sandbox audit` lists them");
    return baseline_save(baseline, err);
}

static void note_stop(struct baseline *baseline, const char *login, int64_t wall_us)
{
    int64_t ended;
    if (wall_us < baseline_last_span(baseline, &ended) ||
        json_object_del(baseline->running, login) < 0)
        return;
    if (wall_us > baseline->stopped)
        baseline->stopped = wall_us;
}

void audit_note_stop(const struct audit_scope *scope, int64_t wall_us)
{
    struct err ignored; /* without the note, more is reported */
    OWNED_BASELINE struct baseline baseline = BASELINE_CLOSED;
    const char *workspace = scope->layout->workspace;
    if (!baseline_exists(workspace) || !baseline_open(&baseline, workspace, false, &ignored))
        return;
    note_stop(&baseline, scope->login, wall_us);
    (void)baseline_save(&baseline, &ignored);
}

void audit_report(const struct audit_scope *scope)
{
    struct err err;
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    if (!baseline_exists(scope->layout->workspace))
        return;
    bool ok = open_audit(&audit, false, &err);
    if (ok && scope->login)
        note_stop(&audit.baseline, scope->login, clock_wall_us());
    if (ok) {
        examine(&audit, EFFORT_BRISK);
        settle(&audit);
        report_print(audit.found.findings, audit.sweep.unswept);
    }
    if (!ok || !save_and_tidy(&audit, &err))
        log_error(&err);
}

static void accept_all(struct audit *audit, int64_t began)
{
    struct baseline *baseline = &audit->baseline;
    baseline_adopt(baseline, &audit->sweep);
    json_object_clear(baseline->held);
    json_array_clear(baseline->commits);
    json_array_clear(baseline->spans);
    baseline->settled = !audit->is_live;
    baseline->stopped = began;
    if (audit->is_live)
        baseline_open_span(baseline, began);
    else
        json_object_clear(baseline->running);
}

json_t *audit_run(const struct audit_scope *scope, enum audit_action action, struct err *err)
{
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    OWNED_REVERT struct revert revert = {
        .baseline = &audit.baseline, .done = json_array(), .tried = json_object()};
    bool accepts = action == AUDIT_ACCEPT;
    if (!baseline_exists(scope->layout->workspace))
        return report_result(false, NULL, NULL, &revert);
    if (!open_audit(&audit, accepts, err))
        return NULL;
    if (!audit.baseline.exists) {
        take_baseline(&audit);
        allow_emails(&audit, setting(&scope->layout->settings, SET_GIT_EMAIL));
    }
    int64_t began = clock_wall_us();
    examine(&audit, EFFORT_FULL);
    for (int round = 0; action == AUDIT_REVERT && round < REVERT_ROUNDS_MAX &&
                        revert_some(&revert, &audit.sweep, &audit.found);
         round++)
        examine(&audit, EFFORT_FULL);
    accepts = accepts && !audit.sweep.limit; /* what was not seen cannot be accepted */
    if (accepts)
        accept_all(&audit, began);
    else
        settle(&audit);
    if (!save_and_tidy(&audit, err))
        return NULL;
    json_t *findings = audit.found.findings;
    return report_result(true, accepts ? NULL : findings, accepts ? findings : NULL, &revert);
}

void audit_forget(const char *workspace)
{
    baseline_forget(workspace);
}
