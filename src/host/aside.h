/* Work that runs in a child process while the caller goes on. Only its failure comes back. */
#pragma once

#include "base/err.h"

#include <sys/types.h>

struct aside {
    pid_t pid; /* 0 if none is running */
    int report;
};
#define OWNED_ASIDE CLEANUP(aside_abandon)

typedef bool aside_work(void *context, struct err *err);

bool aside_start(struct aside *aside, aside_work *work, void *context, struct err *err);
bool aside_finish(struct aside *aside, struct err *err); /* true if none is running */
void aside_abandon(struct aside *aside);                 /* waits too, and drops a failure */
