/* The system calls that a sandbox may make. Some engines' own profiles let a command make a user
 * and a mount namespace, in which it could remove a hidden file or replace a hooks folder. */
#pragma once

#include "backend/docker/engine.h"

bool seccomp_add_profile(const struct engine *engine, json_t *host_config, struct err *err);
