/* Child processes of the host tool: an argv, a chosen environment and a deadline. No shell. */
#pragma once

#include "base/secret.h"
#include "protocol/conn.h"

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

/* Work in a copy of this process, while the caller goes on. */

enum job_kind {
    /* It has a session of its own and heeds no cancellation, so what ends the caller does not cut
     * it short. Abandoning it kills it. */
    JOB_DETACHED,
    /* It shares the caller's signals and terminal. Abandoning it waits for it. */
    JOB_ATTACHED,
};

struct job {
    pid_t pid; /* 0 if there is none */
    enum job_kind kind;
    struct conn conn;
};
#define JOB_NONE ((struct job){.conn = {.fd = -1}})
#define OWNED_JOB CLEANUP(job_release)

typedef bool job_work(void *context, struct buf *output, struct err *err);

bool job_start(struct job *job, enum job_kind kind, job_work *work, void *context, struct err *err);
/* Waits, if one was started. The work's failure arrives in err. output may be NULL. */
bool job_finish(struct job *job, struct buf *output, struct err *err);
void job_release(struct job *job);

bool job_run(job_work *work, void *context, struct buf *output, struct err *err); /* detached */
