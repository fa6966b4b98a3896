/* What is mounted in place of the host's files: work files without their secrets, and hooks folders
 * that the sandbox may write. They lie beside the tool's state, and outlast `down`. */
#pragma once

#include "mounts/plan.h"

char *private_copies_folder(const struct layout *layout, const char *login);

char *private_copy_file_path(const struct mount_plan *plan, const char *path);
char *private_copy_hooks_path(const struct mount_plan *plan, const char *hooks);

/* Makes the plan's copies, and brings in what the host has changed since. */
bool private_copies_update(const struct mount_plan *plan, struct err *err);
/* Removes those that the plan no longer has. The sandbox must be down. */
void private_copies_prune(const struct layout *layout, const struct mount_plan *plan);
void private_copies_delete(const struct layout *layout); /* of every instance on the workspace */
