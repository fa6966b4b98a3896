/* Which of the host's variables go in with a command. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

/* Adds the entries of host_env whose names match a glob of the allowlist. */
void env_forward_allowed(const struct strs *allowlist, char *const *host_env, struct strs *env);

/* Adds those that name a proxy which a container can reach. */
void env_forward_proxies(char *const *host_env, struct strs *env);

/* The name of a variable in env whose proxy address has a password, or NULL. */
char *env_forward_proxy_with_password(const struct strs *env);

/* Adds what `-e NAME` or `-e NAME=VALUE` asks for. */
bool env_forward_requested(const char *flag, char *const *host_env, struct strs *env,
                           struct err *err);
