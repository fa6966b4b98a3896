/* Where everything is, as `sandbox doctor` shows it. */
#pragma once

#include "lifecycle/sandbox.h"
#include "workspace/mount_spec.h"

json_t *doctor_layout(const struct sandbox *sandbox, bool has_engine, const struct mounts *mounts);
