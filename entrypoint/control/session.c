#include "entrypoint/control/session.h"

#include "base/clock.h"
#include "base/fd.h"
#include "entrypoint/autosave/runner.h"
#include "entrypoint/control/setup.h"
#include "entrypoint/egress/handoff.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/shared_state.h"
#include "entrypoint/run/run.h"
#include "entrypoint/scratch/scratch.h"
#include "entrypoint/verify/probe.h"
#include "protocol/paths.h"

enum {
    HOST_TIMEOUT_MS = 30000
};

/* A host that has just set the sandbox up sends no stamp, and accepts any later set-up too.
 * One that has not is sent to repair a gate that has died. Either is sent to look at mounts that
 * have changed. */
static bool is_current(const struct frame *request)
{
    OWNED_STRS struct strs setup_id = {0};
    state_get(STATE_SETUP_ID, &setup_id);
    const char *expected = field_text(request, "stamp");
    bool mounts_are_checked = mounts_change_count() == state_checked_changes();
    return setup_id.count && (mounts_are_checked || field_count(request, "is_probe")) &&
           (!*expected ||
            (strs_has(&setup_id, expected) && (!handoff_is_expected() || handoff_is_open())));
}

static bool serve_save(struct conn *conn, struct user user, struct err *err)
{
    OWNED_BUF struct buf report = {0};
    if (!autosave_runner_save(user, &report, err))
        return false;
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

static bool serve(struct conn *conn, struct user user, int signals, struct err *err)
{
    struct frame request;
    if (!conn_receive(conn, &request, clock_ms() + HOST_TIMEOUT_MS, err))
        return false;
    int64_t version = field_count(&request, "version");
    if (version != PROTOCOL_VERSION && version != PROTOCOL_VERSION_BLOCKING) {
        err_set(err, "the running sandbox was built by another version of this program");
        return err_hint(err, "Run `sandbox up --recreate`.");
    }
    OWNED_FD int admission = request.type == FRAME_RUN ? close_lock_for_command() : -1;
    if (request.type == FRAME_RUN &&
        (admission < 0 || state_is_stopping() || !is_current(&request))) {
        conn_queue(conn, FRAME_STALE, NULL);
        return true;
    }
    if (state_is_stopping())
        return err_set(err, INIT_LINE_STOPPING);
    if (request.type == FRAME_RUN)
        return run_serve(conn, &request, user, signals, err);
    if (request.type == FRAME_SETUP)
        return setup_serve(conn, &request, user, err);
    if (request.type == FRAME_PROBE)
        return probe_serve(conn, &request, user, err);
    if (request.type == FRAME_RENEW)
        return is_current(&request) ? setup_renew(conn, &request, user, err)
                                    : err_set(err, "the sandbox is not set up");
    if (request.type == FRAME_SCRATCH_FILL)
        return fill_serve(conn, &request, user, err);
    if (request.type == FRAME_SCRATCH_COLLECT)
        return collect_serve(conn, &request, user, err);
    if (request.type == FRAME_SCRATCH_CLOSE)
        return close_serve(conn, err);
    if (request.type == FRAME_SAVE)
        return serve_save(conn, user, err);
    return err_set(err, "the host sent a request of an unknown kind");
}

void session_serve(int connection, struct user user, int signals)
{
    OWNED_CONN struct conn conn = conn_from_fd(connection, FRAME_REQUEST_MAX, false);
    struct err err;
    if (!serve(&conn, user, signals, &err))
        frame_add_error(&conn.out, &err);
    (void)conn_send(&conn, clock_ms() + HOST_TIMEOUT_MS, &err);
}
