/* Where everything is, as `sandbox doctor` shows it. */
#pragma once

#include "config/mount_spec.h"
#include "instance/sandbox.h"

json_t *doctor_layout(const struct sandbox *sandbox, bool has_engine, const struct mounts *mounts);
