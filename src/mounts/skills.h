/* SANDBOX_SKILLS: the user's skills and instruction files, each a read-only mount of its own. */
#pragma once

#include "config/layout.h"
#include "config/mount_spec.h"
#include "policy/agent.h"

bool skills_add(struct layout *layout, struct mounts *mounts, struct err *err);
bool skills_name_is_credential(const char *name);

/* Where a CLI keeps its login and settings on the host. */
char *agent_host_folder(enum agent_id id);
