/* Which variables may not enter the sandbox. The host and PID 1 both ask. */
#pragma once

#include "base/err.h"

/* For a container that the host tool did not start. A test keeps mounts.env in step with it. */
#define ENV_GUARD_DEFAULT_PATTERNS "*IDEOGRAM*|*ANTHROPIC_INTERNAL*"

bool env_guard_validate(const char *patterns, struct err *err);
bool env_guard_is_off(const char *patterns);

/* Takes NAME or NAME=VALUE entries, NULL-terminated. A refusal names variables, never values. */
bool env_guard_check(const char *patterns, char *const *env, struct err *err);
