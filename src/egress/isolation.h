/* The walls that are fixed when a container is made: its network, and strict mode. */
#pragma once

#include "instance/sandbox.h"

/* The setting that asks for more than the container has, or NULL. */
const char *isolation_missing_setting(const struct sandbox *sandbox, json_t *container);

/* Raises the settings to what the container has, with the rules that its gate was last given, so
 * that a caller with laxer settings cannot hand it a real credential or widen its allowlist. */
bool isolation_adopt(struct sandbox *sandbox, json_t *container, struct err *err);

/* For a command that is about to use a container. It refuses a running one that lacks a wall, and
 * adopts the walls of a stopped one too, so that a restart of the engine lowers none. */
bool isolation_enforce(struct sandbox *sandbox, json_t *container, struct err *err);
