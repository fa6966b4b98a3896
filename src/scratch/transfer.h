/* The clone's way in, and the work's way out, over the control channel. */
#pragma once

#include "protocol/conn.h"
#include "scratch/instance.h"
#include "scratch/work.h"

/* For a job: looks at the repository while the container starts. */
bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err);
/* fields are scratch_prepare's. It returns once the files are inside, while git is still at work.
 */
bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch, json_t *container,
                  struct buf *fields, const struct buf *seed_files, struct conn *conn,
                  struct err *err);
/* Notes in the record what the sandbox starts from. */
bool scratch_await_clone(struct scratch *scratch, struct conn *conn, struct err *err);

/* The work as it is now. It starts a container that has stopped, and needs neither the gate nor
 * GitHub. Nothing inside changes. */
struct fetched_work {
    int lock;
    struct conn conn; /* still open, for SCRATCH_CLEAR */
    struct staging_repo staging;
    struct work work;
};
#define FETCHED_WORK_NONE \
    ((struct fetched_work){.lock = -1, .conn = CONN_CLOSED, .staging = STAGING_NONE})
#define OWNED_FETCHED_WORK CLEANUP(fetched_work_free)

bool scratch_fetch_work(struct sandbox *sandbox, struct scratch *scratch,
                        struct fetched_work *fetched, struct err *err);
void fetched_work_free(struct fetched_work *fetched);

bool scratch_open_staging(const struct sandbox *sandbox, const struct scratch *scratch,
                          struct staging_repo *staging, struct err *err);
