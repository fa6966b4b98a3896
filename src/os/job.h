/* Work in a copy of this process, while the caller goes on. */
#pragma once

#include "protocol/conn.h"

#include <sys/types.h>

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
