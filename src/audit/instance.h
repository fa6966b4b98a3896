/* Calls the audit with what the engine knows of the workspace's containers. */
#pragma once

#include "audit/audit.h"
#include "instance/sandbox.h"
#include "os/job.h"

/* With a container that was just inspected, before it is removed or started. It may be NULL. */
void audit_note_container(const struct sandbox *sandbox, json_t *container);

/* Starts to take the baseline. The caller finishes the job before anything inside can write. */
bool audit_begin_async(const struct sandbox *sandbox, const struct mounts *mounts, struct job *job,
                       struct err *err);

/* Both print the audit's findings on stderr, and neither fails. */
void audit_after_shell(const struct sandbox *sandbox);
void audit_after_down(const struct sandbox *sandbox);

json_t *audit_run_for_sandbox(struct sandbox *sandbox, const struct audit_request *request,
                              struct err *err);
