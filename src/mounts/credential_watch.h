/* Notices a credential that becomes readable while the sandbox is up: a file that the host replaces
 * slips out from under its mount, and a new one has none. */
#pragma once

#include "instance/channel.h"
#include "instance/sandbox.h"
#include "mounts/plan.h"
#include "os/job.h"

/* With a plan whose hidden files PID 1 has just confirmed. */
bool credential_watch_save(const struct sandbox *sandbox, const struct mount_plan *plan,
                           struct err *err);
/* Whether nothing that could hold a credential has changed since. */
bool credential_watch_is_current(const struct sandbox *sandbox);
void credential_watch_delete(const struct sandbox *sandbox);

/* Checks in the background for as long as a command runs, and pauses the sandbox if it has to. */
void credential_watch_start(struct job *job, struct sandbox *sandbox,
                            const struct sandbox_address *address);

bool credential_watch_has_paused(const struct sandbox *sandbox);
/* Refuses if the file for which the sandbox was paused is still to be hidden. */
bool credential_watch_allow_unpause(const struct sandbox *sandbox, const struct mount_plan *plan,
                                    struct err *err);
