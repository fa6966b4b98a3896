/* A session: the process that answers one connection of the host's. */
#include "entrypoint/control/control.h"

#include "entrypoint/autosave/autosave.h"
#include "entrypoint/devcontainer/devcontainer.h"
#include "entrypoint/dotfiles/dotfiles.h"
#include "entrypoint/egress/egress.h"
#include "entrypoint/identity/identity.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/pod/pod.h"
#include "entrypoint/ports/ports.h"
#include "entrypoint/run/run.h"
#include "entrypoint/scratch/scratch.h"
#include "entrypoint/verify/probe.h"
#include "protocol/paths.h"

enum {
    HOST_TIMEOUT_MS = 30000
};

/* The host decides what a broken mount means, before it sends any credential. */
static bool report_mounts(struct conn *conn, const struct frame *setup, struct err *err)
{
    OWNED_BUF struct buf report = {0};
    mounts_check(setup, &report);
    field_add_count(&report, "takes_dotfiles", 1);
    conn_queue(conn, FRAME_DONE, &report);
    return conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err);
}

static bool take_credentials(struct conn *conn, const struct frame *setup, struct user user,
                             struct buf *dotfiles, struct buf *report, struct err *err)
{
    struct frame frame;
    while (conn_receive(conn, &frame, clock_ms() + HOST_TIMEOUT_MS, err)) {
        if (frame.type == FRAME_COMMIT)
            return credentials_install(user, setup, report, err);
        if (dotfiles && (frame.type == FRAME_SCRATCH_FILE || frame.type == FRAME_SCRATCH_DATA)) {
            frame_add(dotfiles, frame.type, frame.bytes, frame.length);
            continue;
        }
        if (frame.type != FRAME_CREDENTIAL)
            return err_set(err, "the host sent a frame out of turn");
        if (!credential_receive(user, &frame, err))
            break;
    }
    return false;
}

static bool connect_gate(const struct frame *setup, struct err *err)
{
    if (!handoff_is_expected())
        return true;
    return ca_trust_install(field_text(setup, "authority"), err) &&
           handoff_open(field_count(setup, "door"), err);
}

static bool save_state(const struct frame *setup, struct err *err)
{
    OWNED_STRS struct strs added = {0};
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs setup_id = {0};
    field_all(setup, "env", &added);
    field_all(setup, "stamp", &setup_id);
    state_get(STATE_ENV, &env);
    for (size_t i = 0; i < added.count; i++)
        strs_assign(&env, added.items[i]);
    return state_set(STATE_ENV, &env, err) && state_set(STATE_SETUP_ID, &setup_id, err);
}

struct user_setup {
    const struct frame *setup;
    const struct buf *dotfiles;
};

static bool set_up_as_user(void *context, struct buf *report, struct err *err)
{
    (void)err;
    const struct user_setup *self = context;
    dotfiles_install(self->dotfiles, report);
    pnpm_set_store();
    java_set_up();
    host_settings_check_repositories(self->setup, report);
    return true;
}

/* Answers SETUP: checks the mounts, takes the credentials, and applies the user's settings. */
static bool setup_serve(struct conn *conn, const struct frame *request, struct user user,
                        struct err *err)
{
    /* The connection reuses the request's memory for the frames that follow. */
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame setup = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    OWNED_BUF struct buf dotfiles = {0};
    int64_t changes = mounts_change_count();
    bool installed = report_mounts(conn, &setup, err) &&
                     take_credentials(conn, &setup, user, &dotfiles, &report, err);
    credentials_shred();
    if (!installed || !host_settings_apply(&setup, user, err) || !connect_gate(&setup, err))
        return false;
    if (!shim_info_write(&setup, err) || !save_state(&setup, err))
        return false;
    if (!user_call(user, set_up_as_user, &(struct user_setup){&setup, &dotfiles}, HOST_TIMEOUT_MS,
                   &report, err))
        return err_context(err, "setting up the home");
    state_set_checked_changes(changes);
    idle_set_up(&setup);
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

/* Answers RENEW: takes the agents' credentials alone. */
static bool setup_renew(struct conn *conn, const struct frame *request, struct user user,
                        struct err *err)
{
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame renew = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    conn_queue(conn, FRAME_DONE, NULL);
    bool installed = conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err) &&
                     take_credentials(conn, &renew, user, NULL, &report, err);
    credentials_shred();
    if (installed)
        conn_queue(conn, FRAME_DONE, &report);
    return installed;
}

/* If not, the host has to set the sandbox up again. It sends no "stamp" (the id of its last
 * set-up) straight after one, and then only a change of the mounts counts. */
static bool is_current(const struct frame *request)
{
    OWNED_STRS struct strs setup_id = {0};
    state_get(STATE_SETUP_ID, &setup_id);
    const char *expected = field_text(request, "stamp");
    bool mounts_are_checked = mounts_change_count() == state_checked_changes();
    if (!setup_id.count || (!mounts_are_checked && !field_count(request, "is_probe")))
        return false;
    if (!*expected)
        return true;
    return strs_has(&setup_id, expected) && (!handoff_is_expected() || handoff_is_open());
}

static bool serve_save(struct conn *conn, struct user user, struct err *err)
{
    OWNED_BUF struct buf report = {0};
    if (!autosave_runner_save(user, &report, err))
        return false;
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

/* The sandbox is not idle until the host hangs up. */
static bool serve_hold(struct conn *conn)
{
    conn_queue(conn, FRAME_DONE, NULL);
    if (conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, ERR_IGNORED))
        (void)conn_receive(conn, &(struct frame){0}, 0, ERR_IGNORED);
    return true;
}

static bool serve_processes(struct conn *conn)
{
    OWNED_STRS struct strs names = {0};
    OWNED_BUF struct buf reply = {0};
    tree_name_programs(&names);
    field_add_all(&reply, "program", &names);
    conn_queue(conn, FRAME_DONE, &reply);
    return true;
}

static bool serve_other(struct conn *conn, const struct frame *request, struct err *err)
{
    if (request->type == FRAME_PROCESSES)
        return serve_processes(conn);
    switch (pod_is_ours() ? request->type : FRAME_DONE) {
    case FRAME_RESUME:
        return spool_resume(conn, request, err);
    case FRAME_STOP:
        return pod_serve_stop(conn);
    case FRAME_ARCHIVE:
        return pod_serve_archive(conn, err);
    default:
        return err_set(err, "the host sent a request of an unknown kind");
    }
}

static bool serve(struct conn *conn, struct user user, int signals, int *active, struct err *err)
{
    struct frame request;
    if (pod_is_ours() && !pod_peer_is_outside(conn->fd))
        return err_refuse(err, "a request from inside the sandbox");
    if (!conn_receive(conn, &request, clock_ms() + HOST_TIMEOUT_MS, err))
        return false;
    if (field_count(&request, "version") != PROTOCOL_VERSION) {
        err_set(err, "the running sandbox was built by another version of this program");
        err_code(err, CODE_NEEDS_RECREATE);
        return err_hint(err, "Run `sandbox up --recreate`.");
    }
    OWNED_FD int close_lock = request.type == FRAME_RUN ? close_lock_for_command() : -1;
    if (request.type == FRAME_RUN &&
        (close_lock < 0 || state_is_stopping() || !is_current(&request))) {
        conn_queue(conn, FRAME_STALE, NULL);
        return true;
    }
    if (state_is_stopping()) {
        err_set(err, INIT_LINE_STOPPING);
        return err_transient(err);
    }
    /* The host holds the sandbox meanwhile, and this session stays with what the command leaves. */
    if (request.type == FRAME_RUN && field_count(&request, "lifecycle")) {
        fd_close(&close_lock);
        fd_close(active);
    }
    if (request.type == FRAME_DEVCONTAINER)
        return devcontainer_serve(conn, &request, user, err);
    if (request.type == FRAME_RUN && *field_text(&request, "resume_id") &&
        !spool_begin(conn, &request, &close_lock, err))
        return false;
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
    if (request.type == FRAME_SCRATCH_COLLECT || request.type == FRAME_HOLD)
        idle_after_reading();
    if (request.type == FRAME_HOLD)
        return serve_hold(conn);
    if (request.type == FRAME_SCRATCH_COLLECT)
        return collect_serve(conn, &request, user, err);
    if (request.type == FRAME_SCRATCH_CLOSE)
        return close_serve(conn, err);
    if (request.type == FRAME_CONNECT)
        return connect_serve(conn, &request, err);
    if (request.type == FRAME_PORTS) {
        ports_serve(conn, &request);
        return true;
    }
    if (request.type == FRAME_SAVE)
        return serve_save(conn, user, err);
    return serve_other(conn, &request, err);
}

void session_serve(int connection, struct user user, int signals)
{
    OWNED_CONN struct conn conn = conn_from_fd(connection, FRAME_REQUEST_MAX, false);
    OWNED_FD int active = idle_begin_session();
    struct err err;
    if (!serve(&conn, user, signals, &active, &err))
        frame_add_error(&conn.out, &err);
    (void)conn_send(&conn, clock_ms() + HOST_TIMEOUT_MS, &err);
    idle_end_session();
}
