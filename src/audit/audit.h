/* Reports what a container left for the host to run. docs/dev/audit.md has the rules. */
#pragma once

#include "instance/instance.h"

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

char *audit_finding_text(json_t *finding);

void audit_delete(const char *workspace);

/* For doctor: [{name, detail, cure}] on the work identity and the tokens that the sandbox can see.
 * It changes nothing. */
json_t *audit_warnings(const struct layout *layout, const struct pin *pin, const char *git_email,
                       const struct strs *hidden);

/* With a container that was just inspected, before it is removed or started. There may be none. */
void audit_note_container(const struct sandbox *sandbox, const struct container_info *container);

/* Starts to take the baseline. The caller finishes the job before anything inside can write. */
bool audit_begin_async(const struct sandbox *sandbox, const struct mounts *mounts, struct job *job,
                       struct err *err);

/* Both print the audit's findings on stderr, and neither fails. */
void audit_after_shell(const struct sandbox *sandbox);
void audit_after_down(const struct sandbox *sandbox);

/* {baseline, findings: [{kind, path, change, detail}], accepted, reverted: [{path, action,
 * changes}], kept, dry_run}, where findings are those that remain. */
json_t *audit_run(struct sandbox *sandbox, const struct audit_request *request, struct err *err);
