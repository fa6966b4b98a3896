#pragma once

#include "policy/ports.h"
#include "sandbox/conn_cache.h"

struct up_options {
    bool is_explicit; /* by `up` itself, and not on the way to a command */
    bool recreate;
    struct strs env;
    const char *ports;       /* those of -p; may be NULL */
    struct ports *published; /* optional; filled in */
};

/* Returns when the sandbox is ready for a command, with the way to it. It can be repeated, and
 * raced, safely. */
bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct conn_cache *cache,
                struct err *err);
