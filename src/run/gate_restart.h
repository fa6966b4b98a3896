/* Bringing back a gate that has died under a command. */
#pragma once

#include "sandbox/conn_cache.h"

struct gate_restarts {
    int64_t retry_at;
    int failures;
};

/* Returns a warning that says what came of it, or NULL if there is nothing new to say. It leaves a
 * sandbox alone that is going down. */
char *gate_restart(struct sandbox *sandbox, const struct conn_cache *cache,
                   struct gate_restarts *restarts);
