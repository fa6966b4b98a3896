#include "audit/instance.h"

#include "base/platform.h"
#include "identity/identity.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    /* An engine in a virtual machine has a clock of its own. */
    CLOCK_MARGIN_US = PLATFORM_IS_MACOS ? 60 * 1000000 : 0
};

static struct audit_scope scope_of(const struct sandbox *sandbox, const char *login, bool others_up)
{
    return (struct audit_scope){&sandbox->layout, &sandbox->pin, login, others_up};
}

/* 2026-12-25T04:01:06.123456789Z; 0 if it is anything else. */
static int64_t parse_time(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest || !str_ends(rest, "Z") || parts.tm_year < 70)
        return 0;
    return (int64_t)timegm(&parts) * 1000000 + (int64_t)(strtod(rest, NULL) * 1e6);
}

void audit_note_container(const struct sandbox *sandbox, json_t *container)
{
    int64_t stopped = parse_time(json_text_at(container, "State.FinishedAt"));
    struct audit_scope scope = scope_of(sandbox, object_label(container, LABEL_LOGIN), false);
    if (stopped && !container_is_up(container) &&
        str_eq(object_label(container, LABEL_WORKSPACE), sandbox->layout.workspace))
        audit_note_stop(&scope, stopped + CLOCK_MARGIN_US);
}

/* Whether an instance other than `but` is up on the workspace. In doubt, one is. */
static bool is_any_up(const struct sandbox *sandbox, const char *but)
{
    struct err ignored;
    OWNED_JSON json_t *workspace = json_text(sandbox->layout.workspace);
    OWNED char *label = str_fmt(LABEL_WORKSPACE "=%s", json_string_value(workspace));
    OWNED_JSON json_t *listed = NULL;
    bool any = !object_list(&sandbox->engine, CONTAINER, label, &listed, &ignored);
    size_t i;
    json_t *row;
    json_array_foreach (listed, i, row) {
        OWNED_JSON json_t *container = NULL;
        if (str_eq(object_label(row, LABEL_LOGIN), but) || *object_label(row, LABEL_SCRATCH))
            continue;
        if (!object_inspect(&sandbox->engine, CONTAINER, json_text_at(row, "Id"), &container,
                            &ignored) ||
            container_is_up(container))
            any = true;
        audit_note_container(sandbox, container);
    }
    return any;
}

struct baseline_job {
    struct audit_scope scope;
    struct audit_start start;
};

static bool take_baseline(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct baseline_job *baseline_job = context;
    return audit_begin(&baseline_job->scope, &baseline_job->start, err);
}

bool audit_begin_async(const struct sandbox *sandbox, const struct mounts *mounts, struct job *job,
                       struct err *err)
{
    const char *login = sandbox->names.login;
    OWNED char *email = identity_git_email(&sandbox->layout.settings, &sandbox->pin, login);
    struct baseline_job baseline_job = {scope_of(sandbox, login, is_any_up(sandbox, login)),
                                        {mounts, email, getpid()}};
    return job_start(job, JOB_ATTACHED, take_baseline, &baseline_job, err);
}

void audit_after_shell(const struct sandbox *sandbox)
{
    struct audit_scope scope = scope_of(sandbox, NULL, is_any_up(sandbox, NULL));
    audit_report(&scope);
}

void audit_after_down(const struct sandbox *sandbox)
{
    const char *login = sandbox->names.login;
    struct audit_scope scope = scope_of(sandbox, login, is_any_up(sandbox, login));
    audit_report(&scope);
}

json_t *audit_run_for_sandbox(struct sandbox *sandbox, const struct audit_request *request,
                              struct err *err)
{
    struct err ignored;
    /* An engine that does not answer may still be running containers. */
    bool any_up = !sandbox_connect(sandbox, &ignored) || is_any_up(sandbox, NULL);
    struct audit_scope scope = scope_of(sandbox, NULL, any_up);
    return audit_run(&scope, request, err);
}
