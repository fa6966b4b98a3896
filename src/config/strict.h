/* What SANDBOX_STRICT does to the other settings. */
#pragma once

#include "config/settings.h"

bool strict_is_on(const struct settings *settings);

/* Whether a variable of the environment could lower a wall, and so yields to a strict file. */
bool strict_overrules(const char *name, const char *value, bool is_in_file);

/* Turns strict mode on, and with it each wall that a setting has turned off. */
void strict_apply(struct settings *settings);
