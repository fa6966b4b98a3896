/* Work in a copy of this process. It has a session of its own and heeds no cancellation, so what
 * ends the caller does not cut it short. */
#pragma once

#include "wire/link.h"

#include <sys/types.h>

struct job {
    pid_t pid; /* 0 if there is none */
    struct link link;
};
#define JOB_NONE ((struct job){.link = {.fd = -1}})
#define OWNED_JOB CLEANUP(job_abandon)

typedef bool job_work(void *context, struct buf *output, struct err *err);

bool job_start(struct job *job, job_work *work, void *context, struct err *err);
/* Waits. The work's failure arrives in err, and what it added to its output in this optional one.
 */
bool job_finish(struct job *job, struct buf *output, struct err *err);
void job_abandon(struct job *job); /* kills one that was not finished */

bool job_run(job_work *work, void *context, struct buf *output, struct err *err);
