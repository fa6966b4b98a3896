/* Calls the audit with what the engine knows of the workspace's containers. */
#pragma once

#include "audit/audit.h"
#include "instance/sandbox.h"
#include "os/job.h"

/* With a container that was just inspected, before it is removed or started. It may be NULL. */
void watch_notice(const struct sandbox *sandbox, json_t *container);

/* Starts to take the baseline. The caller finishes the job before anything inside can write. */
bool watch_begin(const struct sandbox *sandbox, const struct mounts *mounts, struct job *job,
                 struct err *err);

/* Both print the audit's findings on stderr, and neither fails. */
void watch_after_shell(const struct sandbox *sandbox);
void watch_after_down(const struct sandbox *sandbox);

json_t *watch_audit(struct sandbox *sandbox, const struct audit_request *request, struct err *err);
