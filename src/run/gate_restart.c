/* Starts a gate again that has stopped under a running command. */
#include "run/run.h"

#include "egress/egress.h"

#include <unistd.h>

enum {
    RETRY_MS = 10000,
    SAME_OUTAGE_MS = 500
};

struct restart {
    struct sandbox *sandbox;
    const char *container_id;
};

/* With the rules that the gate last had, which may be newer than this command's settings. */
static bool restart(void *context, struct buf *output, struct err *err)
{
    const struct restart *self = context;
    struct sandbox *sandbox = self->sandbox;
    OWNED_CONTAINER struct container_info container = {0};
    (void)fd_to_null(STDIN_FILENO); /* the streams are the command's */
    (void)fd_to_null(STDERR_FILENO);
    OWNED_FD int lock = sandbox_connect(sandbox, err) ? sandbox_lock(sandbox, err) : -1;
    if (lock < 0 || !sandbox_inspect(sandbox, &container, err))
        return false;
    if (!container_is_up(&container) || !str_eq(container.id, self->container_id))
        return true;
    OWNED_JSON json_t *state = gate_state_load(sandbox, err);
    if (!state)
        return false;
    layout_restore(&sandbox->layout, state, KEPT_BY_GATE);
    fd_close(&lock);
    buf_add(output, "restarted");
    return sandbox_up(sandbox, &(struct up_options){0}, &(struct conn_cache){0}, err);
}

char *gate_restart(struct sandbox *sandbox, const struct conn_cache *cache,
                   struct gate_restarts *restarts)
{
    if (clock_ms() < restarts->retry_at)
        return NULL;
    struct err err;
    struct time_text noticed = clock_iso(clock_wall_us());
    struct restart request = {sandbox, cache->address.container_id};
    OWNED_JOB struct job job = JOB_NONE;
    OWNED_BUF struct buf done = {0};
    if (job_start(&job, JOB_DETACHED, restart, &request, &err) &&
        cancel_await(job.conn.fd, POLLIN, 0, &err) && job_finish(&job, &done, &err)) {
        /* Reports that were sent meanwhile are of the same outage. */
        *restarts = (struct gate_restarts){.retry_at = clock_ms() + SAME_OUTAGE_MS};
        if (!done.len)
            return NULL;
        return str_fmt("the gate had stopped by %s, and was started again; there was no network "
                       "in between",
                       noticed.text);
    }
    restarts->retry_at = clock_ms() + RETRY_MS;
    if (restarts->failures++)
        return NULL;
    return str_fmt("the gate had stopped by %s, and there is no network until it starts again: %s",
                   noticed.text, err.text);
}
