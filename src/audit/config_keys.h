/* Which changes to git's configuration make it run a command or go somewhere else. */
#pragma once

#include "base/json.h"

/* What the change does, such as "runs a command", or NULL if it is harmless. Both lists hold the
 * key's values in order, and either may be NULL. */
const char *config_key_danger(const char *key, json_t *before, json_t *after);

bool config_key_is_include(const char *key);
