/* When the baseline is taken, compared with, accepted and reverted to. */
#include "audit/audit.h"

#include "audit/internal.h"
#include "identity/identity.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    REVERT_ROUNDS_MAX = 12,
    /* An engine in a virtual machine has a clock of its own. */
    CLOCK_MARGIN_US = PLATFORM_IS_MACOS ? 60 * 1000000 : 0,
};

struct audit_scope {
    const struct layout *layout;
    const struct pin *pin;
    const char *login; /* the instance that starts or has stopped; else NULL */
    bool others_up;    /* whether any container but that one is up on the workspace */
};

struct audit_start {
    const struct mounts *mounts; /* the container's */
    const char *git_email;
    pid_t starter; /* the process that goes on to start it */
};

struct audit {
    const struct audit_scope *scope;
    struct baseline baseline;
    struct audit_scan scan;
    struct comparison found;
    bool is_live; /* a container may be running */
};
#define OWNED_AUDIT CLEANUP(audit_free)

static void audit_free(struct audit *audit)
{
    comparison_free(&audit->found);
    audit_scan_free(&audit->scan);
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

static bool open_audit(struct audit *audit, bool discard_damaged, struct err *err)
{
    struct baseline *baseline = &audit->baseline;
    if (!baseline_open(baseline, audit->scope->layout->workspace, discard_damaged, err))
        return false;
    audit->is_live = audit->scope->others_up || is_another_starting(audit);
    /* A container was started by something else, such as `docker start`. */
    if (baseline->is_audited && audit->is_live) {
        baseline->is_audited = false;
        baseline_open_span(baseline, baseline->stopped);
    }
    int64_t ended = json_object_size(baseline->running) ? clock_wall_us() : baseline->stopped;
    if (!baseline->is_audited)
        baseline_end_span(baseline, audit->is_live ? INT64_MAX : ended);
    return true;
}

static void run_scan(struct audit *audit, const struct strs *roots, enum scan_level level)
{
    struct baseline *baseline = &audit->baseline;
    audit_scan_free(&audit->scan);
    audit->scan =
        (struct audit_scan){.layout = audit->scope->layout,
                            .pin = audit->scope->pin,
                            .roots = roots,
                            .level = level,
                            .copies = baseline->copies,
                            .new_copies = &baseline->new_copies,
                            .covered_depth = baseline_is_current(baseline) ? baseline->depth : -1,
                            .since = baseline_last_span(baseline, &(int64_t){0}),
                            .known_folders = baseline->item_folders,
                            .named_configs = baseline->named_configs};
    audit_scan_run(&audit->scan);
}

static void scan_and_compare(struct audit *audit, enum scan_level level)
{
    run_scan(audit, &audit->baseline.roots, level);
    baseline_follow_renames(&audit->baseline, &audit->scan);
    comparison_free(&audit->found);
    compare_with_baseline(&audit->baseline, &audit->scan, &audit->found);
}

/* With every container gone, the findings are final, and what changes next is the host's doing. */
static void mark_audited(struct audit *audit)
{
    struct baseline *baseline = &audit->baseline;
    if (audit->is_live || audit->scan.limit)
        return;
    baseline_adopt(baseline, &audit->scan);
    json_object_clear(baseline->unaccepted);
    json_object_update(baseline->unaccepted, audit->found.unaccepted);
    json_array_clear(baseline->commits);
    json_array_extend(baseline->commits, audit->found.commits);
    json_object_clear(baseline->running);
    if (audit->scan.level == SCAN_FULL)
        json_array_clear(baseline->spans);
    baseline->is_audited = true;
    baseline->stopped = clock_wall_us();
}

static bool save_and_prune(struct audit *audit, struct err *err)
{
    if (!baseline_save(&audit->baseline, err))
        return false;
    baseline_drop_unused_copies(&audit->baseline);
    return true;
}

static void allow_email(struct baseline *baseline, const char *email)
{
    OWNED char *lower = str_dup(email);
    str_lower(lower);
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

static void drop_accepted_commits(struct baseline *baseline)
{
    const char *id;
    json_t *lasts;
    void *next;
    json_object_foreach_safe(baseline->accepted, next, id, lasts) if (!json_is_true(lasts))
        json_object_del(baseline->accepted, id);
}

static void take_baseline(struct audit *audit, const struct mounts *mounts)
{
    struct baseline *baseline = &audit->baseline;
    if (!json_object_size(baseline->unaccepted)) {
        strs_free(&baseline->roots);
        json_object_clear(baseline->named_configs);
    }
    roots_add(&baseline->roots, audit->scope->layout, mounts);
    run_scan(audit, &baseline->roots, SCAN_TOP_LEVELS);
    baseline_follow_renames(baseline, &audit->scan);
    baseline_adopt(baseline, &audit->scan);
    json_object_clear(baseline->emails);
    drop_accepted_commits(baseline);
    baseline_open_span(baseline, clock_wall_us());
    baseline->is_audited = false;
    baseline->rules = BASELINE_RULES;
}

/* An instance may bring folders that the running ones do not have. */
static void join_baseline(struct audit *audit, const struct mounts *mounts)
{
    struct baseline *baseline = &audit->baseline;
    OWNED_STRS struct strs own = {0};
    OWNED_STRS struct strs added = {0};
    baseline_end_span(baseline, INT64_MAX);
    roots_add(&own, audit->scope->layout, mounts);
    for (size_t i = 0; i < own.count; i++)
        if (!roots_find(&baseline->roots, own.items[i]))
            strs_add(&added, own.items[i]);
    if (!added.count)
        return;
    run_scan(audit, &added, SCAN_TOP_LEVELS);
    const char *key;
    json_t *item;
    /* A new root may contain a folder that a running container has already written. */
    json_object_foreach (audit->scan.items, key, item)
        if (!roots_find(&baseline->roots, json_text_at(item, "path")))
            json_object_set_nocheck(baseline->items, key, item);
    roots_add(&baseline->roots, audit->scope->layout, mounts);
    if (audit->scan.depth < baseline->depth)
        baseline->depth = audit->scan.depth;
}

/* Before a container starts. Takes the baseline, unless another instance still relies on it. */
static bool begin_audit(const struct audit_scope *scope, const struct audit_start *start,
                        struct err *err)
{
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    struct baseline *baseline = &audit.baseline;
    if (!open_audit(&audit, false, err))
        return false;
    /* The last container ended without a `down`. */
    if (baseline->exists && !baseline->is_audited && !audit.is_live) {
        scan_and_compare(&audit, SCAN_QUICK);
        mark_audited(&audit);
    }
    if (!baseline->exists || baseline->is_audited)
        take_baseline(&audit, start->mounts);
    else
        join_baseline(&audit, start->mounts);
    allow_emails(&audit, start->git_email);
    json_object_set_new(baseline->running, scope->login, json_integer(start->starter));
    if (audit_report_has_reminder(baseline))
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

/* For a container that was found stopped, so that later changes count as the host's. */
static void save_stop(const struct audit_scope *scope, int64_t wall_us)
{
    struct err ignored; /* without the note, more is reported */
    OWNED_BASELINE struct baseline baseline = BASELINE_CLOSED;
    const char *workspace = scope->layout->workspace;
    if (!baseline_exists(workspace) || !baseline_open(&baseline, workspace, false, &ignored))
        return;
    note_stop(&baseline, scope->login, wall_us);
    (void)baseline_save(&baseline, &ignored);
}

/* When a shell exits, or with a login after `down`. Prints the new findings, or why it could not
 * look, on stderr. */
static void report_findings(const struct audit_scope *scope)
{
    struct err err;
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    if (!baseline_exists(scope->layout->workspace))
        return;
    if (!open_audit(&audit, false, &err)) {
        log_error(&err);
        return;
    }
    if (scope->login)
        note_stop(&audit.baseline, scope->login, clock_wall_us());
    scan_and_compare(&audit, SCAN_QUICK);
    mark_audited(&audit);
    audit_report_print(&audit.baseline, audit.found.findings, audit.scan.incomplete);
    if (!save_and_prune(&audit, &err))
        log_error(&err);
}

static void accept_finding(struct audit *audit, json_t *finding)
{
    struct baseline *baseline = &audit->baseline;
    const char *key = json_text_at(finding, "item");
    json_t *item = json_object_get(audit->scan.items, key);
    if (!item) {
        json_object_set_new(baseline->accepted, finding_id(finding).hex, json_false());
        for (size_t i = json_array_size(baseline->commits); i-- > 0;)
            if (json_array_get(baseline->commits, i) == finding)
                json_array_remove(baseline->commits, i);
        return;
    }
    json_object_set_nocheck(baseline->items, key, item);
    json_object_del(baseline->unaccepted, key);
    if (json_at(item, "unread"))
        json_object_set_new(baseline->accepted, finding_id(item).hex, json_true());
}

static void accept_some(struct audit *audit, json_t *findings)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding)
        accept_finding(audit, finding);
}

static void accept_all(struct audit *audit, int64_t began)
{
    struct baseline *baseline = &audit->baseline;
    accept_some(audit, audit->found.findings);
    drop_accepted_commits(baseline);
    baseline_adopt(baseline, &audit->scan);
    json_object_clear(baseline->unaccepted);
    json_array_clear(baseline->commits);
    json_array_clear(baseline->spans);
    baseline->is_audited = !audit->is_live;
    baseline->stopped = began;
    if (audit->is_live)
        baseline_open_span(baseline, began);
    else
        json_object_clear(baseline->running);
}

static json_t *findings_below(const struct audit *audit, const struct strs *paths)
{
    json_t *chosen = json_array(), *finding;
    size_t i;
    json_array_foreach (audit->found.findings, i, finding)
        if (finding_is_below(finding, paths) || json_at(finding, "is_general"))
            json_array_append(chosen, finding);
    return chosen;
}

/* A mistyped path must not read as "nothing to report". */
static bool check_path(const struct audit *audit, char *path, struct err *err)
{
    OWNED_JSON json_t *findings = findings_below(audit, &(struct strs){&path, 1});
    const struct strs *roots = &audit->baseline.roots;
    struct stat info;
    if (json_array_size(findings))
        return true;
    if (lstat(path, &info) < 0) {
        err_sys(err, "cannot audit %s", path);
        err->kind = ERR_USAGE;
        return false;
    }
    for (size_t i = 0; i < roots->count; i++)
        if (path_below(roots->items[i], path) || path_below(path, roots->items[i]))
            return true;
    err_usage(err, "cannot audit %s: it is in no folder that the sandbox can write", path);
    return err_hint(err, "Name a path in %s.", audit->scope->layout->workspace);
}

static bool prepare_run(struct audit *audit, const struct audit_request *request, struct err *err)
{
    if (!open_audit(audit, request->action == AUDIT_ACCEPT && !request->paths.count, err))
        return false;
    if (!audit->baseline.exists) {
        take_baseline(audit, NULL);
        allow_emails(audit, audit->scope->layout->config->git_email);
    }
    scan_and_compare(audit, SCAN_FULL);
    for (size_t i = 0; i < request->paths.count; i++)
        if (!check_path(audit, request->paths.items[i], err))
            return false;
    return true;
}

static json_t *run_request(const struct audit_scope *scope, const struct audit_request *request,
                           struct err *err)
{
    OWNED_AUDIT struct audit audit = {.scope = scope, .baseline = BASELINE_CLOSED};
    OWNED_REVERT struct revert revert = {.baseline = &audit.baseline,
                                         .paths = &request->paths,
                                         .agreed = request->agreed,
                                         .dry_run = request->dry_run,
                                         .done = json_array(),
                                         .tried = json_object()};
    if (!baseline_exists(scope->layout->workspace))
        return audit_report_to_json(false, NULL, NULL, &revert);
    int64_t began = clock_wall_us();
    if (!prepare_run(&audit, request, err))
        return NULL;
    for (int round = 0; request->action == AUDIT_REVERT && round < REVERT_ROUNDS_MAX &&
                        revert_some(&revert, &audit.scan, &audit.found);
         round++)
        scan_and_compare(&audit, SCAN_FULL);
    OWNED_JSON json_t *findings = findings_below(&audit, &request->paths);
    if (request->diff &&
        !audit_report_add_diffs(&audit.baseline, &audit.scan, &audit.found, findings, err))
        return NULL;
    /* A scan that stopped at a limit has not seen everything, so it cannot be accepted. */
    bool accepts = request->action == AUDIT_ACCEPT && !audit.scan.limit;
    if (accepts && request->paths.count) {
        accept_some(&audit, findings);
        comparison_free(&audit.found);
        compare_with_baseline(&audit.baseline, &audit.scan, &audit.found);
    }
    if (accepts && !request->paths.count)
        accept_all(&audit, began);
    else
        mark_audited(&audit);
    if (request->is_shown && !accepts)
        audit_report_mark_shown(&audit.baseline, findings);
    if (!save_and_prune(&audit, err))
        return NULL;
    return audit_report_to_json(true, accepts ? NULL : findings, accepts ? findings : NULL,
                                &revert);
}

/* The entry points, which add what the engine knows of the workspace's containers. */

static struct audit_scope scope_of(const struct sandbox *sandbox, const char *login, bool others_up)
{
    return (struct audit_scope){&sandbox->layout, &sandbox->pin, login, others_up};
}

void audit_note_container(const struct sandbox *sandbox, const struct container_info *container)
{
    int64_t stopped = container->finished_us;
    struct audit_scope scope = scope_of(sandbox, label_of(&container->labels, LABEL_LOGIN), false);
    if (stopped && !container_is_up(container) &&
        str_eq(label_of(&container->labels, LABEL_WORKSPACE), sandbox->layout.workspace))
        save_stop(&scope, stopped + CLOCK_MARGIN_US);
}

/* Whether an instance other than `except` is up on the workspace. In doubt, one is. */
static bool is_any_up(const struct sandbox *sandbox, const char *except)
{
    OWNED char *label = str_fmt(LABEL_WORKSPACE "=%s", sandbox->layout.workspace);
    OWNED_CONTAINERS struct container_list list = {0};
    bool any = !container_list(&sandbox->engine, (struct container_filter){.label = label}, &list,
                               ERR_IGNORED);
    for (size_t i = 0; i < list.count; i++) {
        const struct strs *labels = &list.items[i].labels;
        OWNED_CONTAINER struct container_info container = {0};
        if (str_eq(label_of(labels, LABEL_LOGIN), except) || *label_of(labels, LABEL_SCRATCH))
            continue;
        any |= !container_inspect(&sandbox->engine, list.items[i].id, &container, ERR_IGNORED) ||
               container_is_up(&container);
        audit_note_container(sandbox, &container);
    }
    return any;
}

struct baseline_job {
    struct audit_scope scope;
    struct audit_start start;
};

static bool run_baseline_job(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct baseline_job *baseline_job = context;
    return begin_audit(&baseline_job->scope, &baseline_job->start, err);
}

bool audit_begin_async(const struct sandbox *sandbox, const struct mounts *mounts, struct job *job,
                       struct err *err)
{
    const char *login = sandbox->names.login;
    OWNED char *email = identity_git_email(sandbox->layout.config, &sandbox->pin, login);
    struct baseline_job baseline_job = {scope_of(sandbox, login, is_any_up(sandbox, login)),
                                        {mounts, email, getpid()}};
    return job_start(job, JOB_ATTACHED, run_baseline_job, &baseline_job, err);
}

void audit_after_shell(const struct sandbox *sandbox)
{
    struct audit_scope scope = scope_of(sandbox, NULL, is_any_up(sandbox, NULL));
    report_findings(&scope);
}

void audit_after_down(const struct sandbox *sandbox)
{
    const char *login = sandbox->names.login;
    struct audit_scope scope = scope_of(sandbox, login, is_any_up(sandbox, login));
    report_findings(&scope);
}

json_t *audit_run(struct sandbox *sandbox, const struct audit_request *request, struct err *err)
{
    /* An engine that does not answer may still be running containers. */
    bool any_up = !sandbox_connect(sandbox, ERR_IGNORED) || is_any_up(sandbox, NULL);
    struct audit_scope scope = scope_of(sandbox, NULL, any_up);
    return run_request(&scope, request, err);
}
