/* Gets a command to the sandbox: by the connection cache if that holds, else by way of `up`. */
#include "run/run.h"

#include "egress/egress.h"

#include <unistd.h>

/* A `down` can slip in between our `up` and our command. */
enum {
    ATTEMPTS = 3
};

bool dispatch_guard(const struct sandbox *sandbox, const struct strs *env, struct err *err)
{
    const char *patterns = sandbox->layout.config->refuse_patterns;
    OWNED_STRS struct strs masked = {0};
    if (sandbox_is_gated(sandbox))
        mask_names(sandbox->layout.config, &masked);
    return env_guard_check(patterns, env->items, err) &&
           env_guard_check(patterns, masked.items, err) &&
           mask_check_env(sandbox->layout.config, env, err);
}

static bool send_run(struct conn *conn, const struct dispatch *dispatch, const char *setup_id,
                     struct err *err)
{
    OWNED_BUF struct buf payload = BUF_CAPPED(FRAME_REQUEST_MAX - sizeof "version=1");
    OWNED_STRS struct strs rules = {0};
    if (!dispatch->is_own) {
        sandbox_block_rules(dispatch->sandbox, &rules);
        strs_add_all(&rules, &dispatch->request->block);
    }
    field_add(&payload, "stamp", setup_id);
    if (resume_wait_ms(dispatch)) {
        field_add(&payload, "resume_id", dispatch->resume_id);
        field_add_count(&payload, "resume_ms", resume_wait_ms(dispatch));
        field_add_count(&payload, "keeps_all", dispatch->is_detached);
    }
    /* By the settings as they are now: `up` may have raised them to the container's. */
    OWNED_STRS struct strs env = {0};
    struct run_request request = *dispatch->request;
    if (!mask_check_env(dispatch->sandbox->layout.config, &request.env, err))
        return false;
    gate_filter_env(dispatch->sandbox->layout.config, &request.env, &env);
    request.env = env;
    request.block = rules;
    request.refuse_patterns = dispatch->sandbox->layout.config->refuse_patterns;
    run_request_encode(&request, &payload);
    if (payload.overflowed)
        return err_usage(err, "the command and its variables pass the limit of %d bytes",
                         FRAME_REQUEST_MAX);
    channel_queue(conn, FRAME_RUN, &payload);
    sandbox_unpause_if_silent(dispatch->sandbox, &dispatch->cache.address, conn);
    return true;
}

/* False if there is no record of the logins, which only a set-up makes. */
static bool sync_agents(const struct dispatch *dispatch, enum sync_trigger trigger)
{
    struct err err;
    OWNED_AGENT_SYNC struct agent_sync agents = AGENT_SYNC(dispatch->sandbox, trigger);
    if (!agent_sync_load(&agents))
        return false;
    if (!agent_sync_is_current(&agents) && !sandbox_setup_renew(&agents, &dispatch->cache, &err) &&
        trigger == SYNC_AT_COMMAND)
        log_warning("the agents' logins were not renewed: %s", err.text);
    return true;
}

struct tick_state {
    const struct dispatch *dispatch;
    const struct run_callbacks *caller;
    struct job *credential_watch, *refusals;
};

static bool collect_refusals(void *context, struct buf *output, struct err *err)
{
    (void)output, (void)err;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) /* the streams are the command's */
        (void)fd_to_null(fd);
    const struct dispatch *dispatch = context;
    gate_collect_refusals(dispatch->sandbox, &dispatch->cache.address.engine);
    return true;
}

/* Every few seconds while a command runs. */
static void on_tick(void *context)
{
    const struct tick_state *tick_state = context;
    credential_watch_start(tick_state->credential_watch, tick_state->dispatch->sandbox,
                           &tick_state->dispatch->cache.address);
    if (credential_watch_has_paused(tick_state->dispatch->sandbox))
        return;
    (void)sync_agents(tick_state->dispatch, SYNC_DURING_RUN);
    job_release(tick_state->refusals);
    if (sandbox_is_gated(tick_state->dispatch->sandbox))
        (void)job_start(tick_state->refusals, JOB_DETACHED, collect_refusals,
                        (void *)tick_state->dispatch, ERR_IGNORED);
    if (tick_state->caller->tick)
        tick_state->caller->tick(tick_state->caller->tick_context);
}

static enum run_stream_status follow(struct dispatch *dispatch, struct conn *conn,
                                     const struct run_callbacks *callbacks,
                                     struct run_result *result, struct err *err)
{
    struct run_callbacks renewing = *callbacks;
    OWNED_JOB struct job credential_watch = JOB_NONE;
    OWNED_JOB struct job refusals = JOB_NONE;
    struct tick_state tick_state = {dispatch, callbacks, &credential_watch, &refusals};
    renewing.tick = on_tick;
    renewing.tick_context = &tick_state;
    renewing.resume = resume_wait_ms(dispatch) ? resume_run : NULL;
    renewing.resume_context = dispatch;
    enum run_stream_status status = run_stream(conn, dispatch->request, &renewing, result, err);
    if (status == RUN_STREAM_DONE && renewing.resume && dispatch->uncommitted) {
        *dispatch->uncommitted = *conn;
        *conn = CONN_CLOSED;
    }
    return status;
}

static enum run_stream_status try_once(struct dispatch *dispatch,
                                       const struct run_callbacks *callbacks,
                                       struct run_result *result, struct err *err)
{
    OWNED_CONN struct conn conn = CONN_CLOSED;
    if (cancel_signal()) {
        err_set(err, "cancelled before the command started");
        err_code(err, CODE_CANCELLED);
        return RUN_STREAM_FAILED;
    }
    if (!channel_open(&dispatch->cache.address, &conn, err))
        return RUN_STREAM_STALE;
    if (callbacks->prepare && !callbacks->prepare(callbacks->context) && !dispatch->just_up)
        return RUN_STREAM_STALE;
    struct digest setup_id = conn_cache_setup_id(&dispatch->cache);
    err_set(err, "the sandbox stopped before the command started");
    if (!send_run(&conn, dispatch, dispatch->just_up ? "" : setup_id.hex, err))
        return RUN_STREAM_FAILED;
    return follow(dispatch, &conn, callbacks, result, err);
}

bool dispatch_adopt(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                    struct run_result *result, struct err *err)
{
    OWNED_CONN struct conn conn = CONN_CLOSED;
    if (!resume_adopted(dispatch, &conn, err))
        return false;
    (void)callbacks->prepare(callbacks->context);
    return follow(dispatch, &conn, callbacks, result, err) == RUN_STREAM_DONE;
}

bool dispatch_run(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                  struct run_result *result, struct err *err)
{
    if (!dispatch_guard(dispatch->sandbox, &dispatch->request->env, err))
        return false;
    enum run_stream_status state = RUN_STREAM_STALE;
    if (dispatch->just_up ||
        ((dispatch->is_cached || conn_cache_load(dispatch->sandbox, &dispatch->cache)) &&
         sync_agents(dispatch, SYNC_AT_COMMAND)))
        state = try_once(dispatch, callbacks, result, err);
    for (int attempt = 0; state == RUN_STREAM_STALE && !dispatch->has_lock && attempt < ATTEMPTS;
         attempt++) {
        dispatch->cache = (struct conn_cache){0};
        if (!sandbox_up(dispatch->sandbox, &(struct up_options){0}, &dispatch->cache, err))
            return false;
        dispatch->just_up = true;
        state = try_once(dispatch, callbacks, result, err);
    }
    if (state == RUN_STREAM_DONE && dispatch->sandbox->is_pod && !dispatch->resume_id)
        pod_collect_work_soon(dispatch->sandbox);
    if (state == RUN_STREAM_DONE && dispatch->request->mode != RUN_HEADLESS)
        credential_watch_leave_running(dispatch->sandbox, &dispatch->cache.address);
    return state == RUN_STREAM_DONE;
}
