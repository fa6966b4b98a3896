/* Keeps a running sandbox still while its volumes are read. */
#pragma once

#include "instance/sandbox.h"
#include "os/job.h"

struct pause {
    struct job guard; /* unpauses the sandbox when `held` closes, however we end */
    int held;
};
#define PAUSE_NONE ((struct pause){.guard = JOB_NONE, .held = -1})
#define OWNED_PAUSE CLEANUP(pause_end)

/* Pauses the sandbox, if it is up, at a moment when it has no file of the volumes open for writing.
 * Files that stay open are named in a warning. */
bool pause_begin(const struct sandbox *sandbox, const char *image, const struct strs *volumes,
                 struct pause *pause, struct err *err);
void pause_end(struct pause *pause);
