/* Reports what a container left for the host to run. docs/audit.md has the rules. */
#pragma once

#include "base/json.h"
#include "config/layout.h"
#include "config/mount_spec.h"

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

/* Before a container starts. Takes the baseline, unless another instance still relies on it. */
bool audit_begin(const struct audit_scope *scope, const struct audit_start *start, struct err *err);

/* For a container that was found stopped, so that later changes count as the host's. */
void audit_note_stop(const struct audit_scope *scope, int64_t wall_us);

/* When a shell exits, or with a login after `down`. Prints the new findings, or why it could not
 * look, on stderr. */
void audit_report(const struct audit_scope *scope);

enum audit_action {
    AUDIT_LIST,
    AUDIT_ACCEPT,
    AUDIT_REVERT,
};

struct audit_request {
    enum audit_action action;
    bool dry_run, diff;
    bool is_shown;     /* a person will read the findings, so `down` need not repeat them */
    struct strs paths; /* absolute. With any, only the findings at or below them count */
    json_t *agreed;    /* optional: a dry run's `reverted`. No other file is touched */
};

/* {baseline, findings: [{kind, path, change, detail}], accepted, reverted: [{path, action,
 * changes}], kept, dry_run}, where findings are those that remain. */
json_t *audit_run(const struct audit_scope *scope, const struct audit_request *request,
                  struct err *err);
char *audit_finding_text(json_t *finding);

void audit_delete(const char *workspace);

/* For doctor: [{name, detail, cure}] on the work identity and the tokens that the sandbox can see.
 * It changes nothing. */
json_t *audit_warnings(const struct layout *layout, const struct pin *pin, const char *git_email,
                       const struct strs *hidden);
