/* Makes the mounts less of an obstacle: links for the host's paths, and what the shims of git and
 * rm have to know. */
#pragma once

#include "protocol/frame.h"

bool shim_info_write(const struct frame *setup, struct err *err);
