#include "run/dispatch.h"

#include "base/log.h"
#include "container/container.h"
#include "egress/mask.h"
#include "os/signals.h"
#include "policy/env_guard.h"
#include "run/blocked.h"
#include "sandbox/setup.h"
#include "sandbox/unpause.h"
#include "scratch/up.h"

#include <stdio.h>

/* A `down` can slip in between our `up` and our command. */
enum {
    ATTEMPTS = 3
};

bool dispatch_guard(const struct sandbox *sandbox, const struct strs *env, struct err *err)
{
    const char *patterns = sandbox_setting(sandbox, SET_REFUSE_PATTERNS);
    OWNED_STRS struct strs masked = {0};
    if (sandbox_network(sandbox) == NETWORK_ALLOWLIST)
        mask_names(&sandbox->layout.settings, &masked);
    return env_guard_check(patterns, env->items, err) &&
           env_guard_check(patterns, masked.items, err) &&
           mask_check_env(&sandbox->layout.settings, env, err);
}

static enum run_stream_status send_run(struct conn *conn, const struct dispatch *dispatch,
                                       const char *setup_id, const struct run_callbacks *callbacks,
                                       struct run_result *result, struct err *err)
{
    OWNED_BUF struct buf payload = BUF_CAPPED(FRAME_REQUEST_MAX);
    OWNED_STRS struct strs rules = {0};
    if (!dispatch->is_own)
        blocked_rules(dispatch->sandbox, dispatch->request, &rules);
    field_add_count(&payload, "version", PROTOCOL_VERSION);
    field_add(&payload, "stamp", setup_id);
    /* By the settings as they are now: `up` may have raised them to the container's. */
    OWNED_STRS struct strs env = {0};
    struct run_request request = *dispatch->request;
    if (!mask_check_env(&dispatch->sandbox->layout.settings, &request.env, err))
        return RUN_STREAM_FAILED;
    mask_filter_env(&dispatch->sandbox->layout.settings, &request.env, &env);
    request.env = env;
    request.block = rules;
    request.refuse_patterns = sandbox_setting(dispatch->sandbox, SET_REFUSE_PATTERNS);
    run_request_encode(&request, &payload);
    if (payload.overflowed) {
        err_usage(err, "the command and its variables pass the limit of %d bytes",
                  FRAME_REQUEST_MAX);
        return RUN_STREAM_FAILED;
    }
    conn_queue(conn, FRAME_RUN, &payload);
    sandbox_unpause_if_silent(dispatch->sandbox, &dispatch->cache.address, conn);
    return run_stream(conn, dispatch->request, callbacks, result, err);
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
    struct job *credential_watch;
};

/* Every few seconds while a command runs. */
static void on_tick(void *context)
{
    const struct tick_state *tick_state = context;
    credential_watch_start(tick_state->credential_watch, tick_state->dispatch->sandbox,
                           &tick_state->dispatch->cache.address);
    if (credential_watch_has_paused(tick_state->dispatch->sandbox))
        return;
    (void)sync_agents(tick_state->dispatch, SYNC_DURING_RUN);
    if (tick_state->caller->tick)
        tick_state->caller->tick(tick_state->caller->tick_context);
}

static enum run_stream_status try_once(struct dispatch *dispatch,
                                       const struct run_callbacks *callbacks,
                                       struct run_result *result, struct err *err)
{
    const char *transport = sandbox_setting(dispatch->sandbox, SET_TRANSPORT);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    if (cancel_signal()) {
        err_set(err, "cancelled before the command started");
        err_code(err, CODE_CANCELLED);
        return RUN_STREAM_FAILED;
    }
    if (!channel_open(&dispatch->cache.address, transport, &conn, err))
        return RUN_STREAM_STALE;
    struct digest setup_id = conn_cache_setup_id(&dispatch->cache);
    err_set(err, "the sandbox stopped before the command started");
    struct run_callbacks renewing = *callbacks;
    OWNED_JOB struct job credential_watch = JOB_NONE;
    struct tick_state tick_state = {dispatch, callbacks, &credential_watch};
    renewing.tick = on_tick;
    renewing.tick_context = &tick_state;
    return send_run(&conn, dispatch, dispatch->just_up ? "" : setup_id.hex, &renewing, result, err);
}

bool dispatch_run(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                  struct run_result *result, struct err *err)
{
    if (!dispatch_guard(dispatch->sandbox, &dispatch->request->env, err))
        return false;
    enum run_stream_status state = RUN_STREAM_STALE;
    if (dispatch->just_up || (conn_cache_load(dispatch->sandbox, &dispatch->cache) &&
                              sync_agents(dispatch, SYNC_AT_COMMAND)))
        state = try_once(dispatch, callbacks, result, err);
    for (int attempt = 0; state == RUN_STREAM_STALE && attempt < ATTEMPTS; attempt++) {
        dispatch->cache = (struct conn_cache){0};
        if (!scratch_or_sandbox_up(dispatch->sandbox, &(struct up_options){0}, &dispatch->cache,
                                   err))
            return false;
        dispatch->just_up = true;
        state = try_once(dispatch, callbacks, result, err);
    }
    return state == RUN_STREAM_DONE;
}

bool dispatch_save(struct sandbox *sandbox, struct save_result *saved, bool *wrote, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    if (!sandbox_connect(sandbox, err) ||
        !identity_name_sandbox(sandbox, GITHUB_CHECK_NEVER, err) ||
        !sandbox_inspect(sandbox, &container, err))
        return false;
    if (!container_is_up(container)) {
        err_set(err, "%s is not up, so there is nothing to save", sandbox->names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err, "Earlier saves are in %s.", sandbox->layout.inbox);
    }
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf payload = {0};
    struct frame done;
    if (json_is_true(json_at(container, "State.Paused")))
        sandbox_unpause(sandbox, &address);
    if (!channel_open(&address, sandbox_setting(sandbox, SET_TRANSPORT), &conn, err))
        return false;
    field_add_count(&payload, "version", PROTOCOL_VERSION);
    conn_queue(&conn, FRAME_SAVE, &payload);
    if (!channel_request(&conn, &done, err))
        return err_context(err, "autosave failed");
    *saved = (struct save_result){.received = true};
    *wrote = field_count(&done, "wrote") != 0;
    (void)snprintf(saved->folder, sizeof saved->folder, "%s", field_text(&done, "folder"));
    (void)snprintf(saved->content, sizeof saved->content, "%s", field_text(&done, "content"));
    return true;
}
