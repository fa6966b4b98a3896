/* Child processes of the host tool: an argv, a chosen environment and a deadline. No shell. */
#pragma once

#include "base/secret.h"

#include <sys/types.h>

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct proc {
    const char *const *argv; /* argv[0] is an absolute path */
    char *const *env;
    int timeout_ms;
};

/* Runs a program that prints a credential. *secret is NULL if it fails or prints nothing; only
 * a program that cannot be run or does not finish is an error. */
bool proc_read_secret(const struct proc *proc, struct secret **secret, struct err *err);

/* A fork whose child is nobody's to wait for: 0 in the child, 1 in the caller, or -1 and errno. */
pid_t proc_fork_orphan(void);
