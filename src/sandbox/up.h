#pragma once

#include "policy/ports.h"
#include "sandbox/warm.h"

struct up_options {
    bool asked_for; /* by `up` itself, and not on the way to a command */
    bool recreate;
    struct strs env;
    const char *ports;       /* those of -p; may be NULL */
    struct ports *published; /* optional; filled in */
};

/* Returns when the sandbox is ready for a command, with the way to it. It can be repeated, and
 * raced, safely. */
bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct warm *warm,
                struct err *err);
