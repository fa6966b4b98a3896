/* What a set-up brings of the user's own settings. */
#pragma once

#include "entrypoint/process/process.h"

/* git's identity and settings, the prompt, the time zone and the groups. It takes root. */
bool host_settings_apply(const struct frame *setup, struct user user, struct err *err);
/* As the user: offers the repositories' tools, and reports those that git cannot read. */
void host_settings_check_repositories(const struct frame *setup, struct buf *report);

/* frames has each file as SCRATCH_FILE and SCRATCH_DATA. Runs as the user. What cannot be written
 * goes into the report as a `note`, and stops nothing. */
void dotfiles_install(const struct buf *frames, struct buf *report);
