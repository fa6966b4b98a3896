/* `events`. With no daemon on the host, the reader itself brings the log up to date. */
#include "ops/ops.h"

#include "egress/egress.h"

#include <unistd.h>

enum {
    POLL_MS = 50,
    UPDATE_MS = 2000
};

static bool has_gates(struct sandbox *sandbox)
{
    OWNED_STRS struct strs ids = {0};
    scratch_ids(&ids);
    return ids.count || (sandbox->names.login && sandbox_choose_endpoint(sandbox, ERR_IGNORED) &&
                         gate_state_exists(sandbox));
}

static void collect_refusals(struct sandbox *sandbox, const struct container_info *gate)
{
    const char *id = label_of(&gate->labels, LABEL_SCRATCH),
               *login = label_of(&gate->labels, LABEL_LOGIN);
    if (gate->state != CONTAINER_RUNNING || !login_is_valid(login) ||
        !str_eq(label_of(&gate->labels, LABEL_WORKSPACE), sandbox->layout.workspace))
        return;
    sandbox->names = names_for(&sandbox->layout.arena, login);
    if (*id)
        scratch_name(sandbox, id);
    gate_collect_refusals(sandbox, &sandbox->engine);
}

/* Adds what no live process is there to add. Without an engine, the rest of the log is still read.
 */
static bool update(void *context, struct buf *output, struct err *err)
{
    (void)output;
    struct sandbox *sandbox = context;
    OWNED_CONTAINERS struct container_list gates = {0};
    run_lock_finish_lost(&sandbox->layout);
    scratch_expire_all();
    if (has_gates(sandbox) && sandbox_connect(sandbox, err))
        (void)container_list(&sandbox->engine,
                             (struct container_filter){.label = LABEL_ROLE "=" ROLE_GATE}, &gates,
                             err);
    for (size_t i = 0; i < gates.count; i++)
        collect_refusals(sandbox, &gates.items[i]);
    return true;
}

static bool update_quietly(void *context, struct buf *output, struct err *err)
{
    (void)fd_to_null(STDOUT_FILENO); /* whose reader waits for every copy to close */
    return update(context, output, err);
}

bool op_events(int64_t since, bool follow, events_show *show, bool (*caught_up)(struct err *err),
               struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    struct job job = JOB_NONE; /* never killed, since it may be saving a sandbox's work */
    if (!sandbox_open(&sandbox, err) || !identity_check_workspace(&sandbox, err))
        return false;
    if (!follow)
        (void)update(&sandbox, NULL, err);
    for (int64_t update_at = clock_ms();
         events_read(sandbox.layout.workspace, &since, show, err);) {
        if (!follow)
            return true;
        if (!caught_up(err))
            break;
        if (!job.pid && clock_left_ms(update_at) == 0 &&
            !job_start(&job, JOB_DETACHED, update_quietly, &sandbox, err))
            break;
        struct pollfd fds[] = {{.fd = job.conn.fd, .events = POLLIN}, {.fd = STDOUT_FILENO}};
        poll(fds, COUNT(fds), POLL_MS);
        if (fds[1].revents & (POLLERR | POLLHUP)) {
            conn_close(&job.conn);
            return true;
        }
        if (fds[0].revents) {
            (void)job_finish(&job, NULL, err);
            job_release(&job);
            update_at = clock_ms() + UPDATE_MS;
        }
    }
    conn_close(&job.conn);
    return false;
}
