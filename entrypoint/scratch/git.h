/* git, run for ourselves: with no hook, and none of the user's variables. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "entrypoint/test_repo/tool.h"
#include "entrypoint/user.h"

/* A second link to the objects that came in, so that the work can be collected whatever has become
 * of the clone's own .git. */
#define PLACE_KEEP "/workspace/sandbox-scratch"

struct git {
    const char *const *words; /* after `git` */
    const struct buf *input;  /* optional */
    int output;               /* optional: a descriptor for stdout */

    pid_t pid;
    int said, complained;
};

/* Becomes the user, in the clone. */
bool git_enter(struct user user, struct err *err);

void git_start(struct git *git);
bool git_finish(struct git *git, struct buf *output /* or NULL */, struct err *err);
bool git_run(const char *const *words, const struct buf *input, struct buf *output,
             struct err *err);
char *git_line(const char *const *words, struct err *err); /* its first; NULL on failure */
