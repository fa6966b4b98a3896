#include "run/dispatch.h"

#include "base/log.h"
#include "container/container.h"
#include "egress/masking.h"
#include "identity/enrol.h"
#include "mounts/credential_watch.h"
#include "os/cancel.h"
#include "policy/guard.h"
#include "run/blocked.h"
#include "sandbox/provision.h"
#include "sandbox/wake.h"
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
        masked_names(&sandbox->layout.settings, &masked);
    return guard_check(patterns, env->items, err) && guard_check(patterns, masked.items, err) &&
           mask_check_env(&sandbox->layout.settings, env, err);
}

static enum attended send_run(struct link *link, const struct dispatch *dispatch, const char *stamp,
                              const struct attendant *attendant, struct run_result *result,
                              struct err *err)
{
    OWNED_BUF struct buf payload = BUF_CAPPED(FRAME_REQUEST_MAX);
    OWNED_STRS struct strs rules = {0};
    if (!dispatch->is_own)
        blocked_rules(dispatch->sandbox, dispatch->request, &rules);
    field_add_count(&payload, "version", rules.count ? WIRE_VERSION_BLOCKING : WIRE_VERSION);
    field_add(&payload, "stamp", stamp);
    /* By the settings as they are now: `up` may have raised them to the container's. */
    OWNED_STRS struct strs env = {0};
    struct run_request request = *dispatch->request;
    if (!mask_check_env(&dispatch->sandbox->layout.settings, &request.env, err))
        return ATTEND_FAILED;
    mask_filter_env(&dispatch->sandbox->layout.settings, &request.env, &env);
    request.env = env;
    request.block = rules;
    request.refuse_patterns = sandbox_setting(dispatch->sandbox, SET_REFUSE_PATTERNS);
    run_request_encode(&request, &payload);
    if (payload.overflowed) {
        err_usage(err, "the command and its variables pass the limit of %d bytes",
                  FRAME_REQUEST_MAX);
        return ATTEND_FAILED;
    }
    link_queue(link, FRAME_RUN, &payload);
    wake_if_silent(dispatch->sandbox, &dispatch->warm.route, link);
    return attend(link, dispatch->request, attendant, result, err);
}

/* False if there is no record of the logins, which only a set-up makes. */
static bool renew_logins(const struct dispatch *dispatch, enum occasion occasion)
{
    struct err err;
    OWNED_LOGINS struct logins logins = LOGINS(dispatch->sandbox, occasion);
    if (!logins_recall(&logins))
        return false;
    if (!logins_are_current(&logins) && !provision_renew(&logins, &dispatch->warm, &err) &&
        occasion == AT_COMMAND)
        log_warning("the agents' logins were not renewed: %s", err.text);
    return true;
}

struct upkeep {
    const struct dispatch *dispatch;
    const struct attendant *caller;
    struct job *credential_watch;
};

/* Every few seconds while a command runs. */
static void keep_up(void *context)
{
    const struct upkeep *upkeep = context;
    credential_watch_start(upkeep->credential_watch, upkeep->dispatch->sandbox,
                           &upkeep->dispatch->warm.route);
    if (credential_watch_has_paused(upkeep->dispatch->sandbox))
        return;
    (void)renew_logins(upkeep->dispatch, DURING_RUN);
    if (upkeep->caller->tick)
        upkeep->caller->tick(upkeep->caller->tick_context);
}

static enum attended try_once(struct dispatch *dispatch, const struct attendant *attendant,
                              struct run_result *result, struct err *err)
{
    const char *transport = sandbox_setting(dispatch->sandbox, SET_TRANSPORT);
    OWNED_LINK struct link link = LINK_CLOSED;
    if (cancel_signal()) {
        err_set(err, "cancelled before the command started");
        return ATTEND_FAILED;
    }
    if (!channel_open(&dispatch->warm.route, transport, &link, err))
        return ATTEND_STALE;
    struct digest stamp = warm_stamp(&dispatch->warm);
    err_set(err, "the sandbox stopped before the command started");
    struct attendant renewing = *attendant;
    OWNED_JOB struct job credential_watch = JOB_NONE;
    struct upkeep upkeep = {dispatch, attendant, &credential_watch};
    renewing.tick = keep_up;
    renewing.tick_context = &upkeep;
    return send_run(&link, dispatch, dispatch->just_up ? "" : stamp.hex, &renewing, result, err);
}

bool dispatch_run(struct dispatch *dispatch, const struct attendant *attendant,
                  struct run_result *result, struct err *err)
{
    if (!dispatch_guard(dispatch->sandbox, &dispatch->request->env, err))
        return false;
    enum attended state = ATTEND_STALE;
    if (dispatch->just_up ||
        (warm_recall(dispatch->sandbox, &dispatch->warm) && renew_logins(dispatch, AT_COMMAND)))
        state = try_once(dispatch, attendant, result, err);
    for (int attempt = 0; state == ATTEND_STALE && attempt < ATTEMPTS; attempt++) {
        dispatch->warm = (struct warm){0};
        if (!scratch_or_sandbox_up(dispatch->sandbox, &(struct up_options){0}, &dispatch->warm,
                                   err))
            return false;
        dispatch->just_up = true;
        state = try_once(dispatch, attendant, result, err);
    }
    return state == ATTENDED;
}

bool dispatch_save(struct sandbox *sandbox, struct farewell *saved, bool *wrote, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    if (!sandbox_connect(sandbox, err) || !sandbox_name_by_token(sandbox, ASK_NEVER, err) ||
        !sandbox_inspect(sandbox, &container, err))
        return false;
    if (!container_is_up(container)) {
        err_set(err, "%s is not up, so there is nothing to save", sandbox->names.container);
        return err_cure(err, "Earlier saves are in %s.", sandbox->layout.inbox);
    }
    struct route route = route_to(&sandbox->engine, container);
    OWNED_LINK struct link link = LINK_CLOSED;
    OWNED_BUF struct buf payload = {0};
    struct frame done;
    if (json_is_true(json_at(container, "State.Paused")))
        wake(sandbox, &route);
    if (!channel_open(&route, sandbox_setting(sandbox, SET_TRANSPORT), &link, err))
        return false;
    field_add_count(&payload, "version", WIRE_VERSION);
    link_queue(&link, FRAME_SAVE, &payload);
    if (!channel_ask(&link, &done, err))
        return err_context(err, "autosave failed");
    *saved = (struct farewell){.heard = true};
    *wrote = field_count(&done, "wrote") != 0;
    (void)snprintf(saved->folder, sizeof saved->folder, "%s", field_text(&done, "folder"));
    (void)snprintf(saved->content, sizeof saved->content, "%s", field_text(&done, "content"));
    return true;
}
