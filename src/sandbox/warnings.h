/* What the user should know of a sandbox that is about to be set up. */
#pragma once

#include "identity/identity.h"
#include "instance/sandbox.h"
#include "mounts/mounts.h"

void up_warn_identity(const struct identity *identity);
void up_warn_start(const struct sandbox *sandbox, const struct identity *identity,
                   const struct mount_plan *plan);
