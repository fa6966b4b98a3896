/* What the user should know of a sandbox that is about to be set up. */
#pragma once

#include "identity/identity.h"
#include "instance/sandbox.h"
#include "mounts/mount_plan.h"

void announce_identity(const struct identity *identity);
void announce_start(const struct sandbox *sandbox, const struct identity *identity,
                    const struct mount_plan *plan);
