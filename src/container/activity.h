/* What runs in a sandbox, and would end with it. */
#pragma once

#include "instance/sandbox.h"

/* Adds "the run ID" for each recorded run, then the name of each program. Arguments are left out,
 * since they may hold secrets. It adds nothing for a container that is not up. */
bool activity_list(const struct sandbox *sandbox, json_t *container, struct strs *names,
                   struct err *err);

/* The same for the instance's container, after sandbox_open. It fails only if no engine answers:
 * not knowing is no reason to keep a sandbox up. */
bool activity_inspect(struct sandbox *sandbox, struct strs *names, struct err *err);

/* The first few, for a message. */
char *activity_text(const struct strs *names);
