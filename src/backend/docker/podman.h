/* Where Podman reads a container's description otherwise than Docker does. */
#pragma once

#include "base/err.h"
#include "base/json.h"

/* Rewrites spec so that it means to Podman what it meant to Docker, or refuses. */
bool podman_adapt(json_t *spec, struct err *err);
