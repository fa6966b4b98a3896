#include "sandbox/provision.h"

#include "base/fd.h"
#include "base/path.h"
#include "config/strict.h"
#include "egress/masking.h"
#include "identity/identity.h"
#include "mounts/mount_check.h"
#include "protocol/places.h"
#include "sandbox/wake.h"

#include <string.h>

static void add_place(struct buf *payload, const char *key, const struct mount *bind,
                      const char *path)
{
    OWNED char *place = path_join(bind->target, path_below(bind->source, path));
    field_add(payload, key, place);
}

static bool lies_in_repository(const struct survey *survey, const char *path)
{
    for (size_t i = 0; i < survey->repositories.count; i++)
        if (path_below(survey->repositories.items[i], path))
            return true;
    return false;
}

/* What git and rm inside have to know, so that the mounts are not in their way. */
static void describe_mounts(const struct mount_plan *plan, struct buf *payload)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        const struct mount *bind = mounts_declared_above(&plan->mounts, mount->target);
        if (mount->declared && mount->kind == MOUNT_BIND && !mount->read_only &&
            !path_below(PLACE_HOME, mount->target) && !str_eq(mount->target, PLACE_INBOX)) {
            field_add(payload, "bind_source", mount->source);
            field_add(payload, "bind_target", mount->target);
        } else if (mount->copy_kind == COPY_HOOKS) {
            bool is_mounted = path_below(bind->source, mount->repository) != NULL;
            field_add(payload, "hooks", mount->target);
            field_add(payload, "hooks_bind", bind->target);
            add_place(payload, "hooks_repository", bind,
                      is_mounted ? mount->repository : bind->source);
        } else if (wall_of(mount) == &walls[WALL_HIDDEN] &&
                   lies_in_repository(&plan->survey, mount->source)) {
            field_add_count(payload, "hides_files", 1);
        }
    }
}

/* The gate is ready before the sandbox learns of it. */
static bool prepare_gate(const struct provision *provision, struct gate_control *gate,
                         struct logins *logins, struct buf *fields, struct err *err)
{
    const struct sandbox *sandbox = provision->blueprint->sandbox;
    OWNED_STRS struct strs placeholders = {0};
    struct frame reply;
    if (sandbox_network(sandbox) != NETWORK_ALLOWLIST)
        return true;
    if (!gate_control_open(gate, sandbox, &provision->warm->route, err) ||
        !gate_instruct(gate, provision->container, UPSTREAM_FROM_ENV, &reply, err))
        return false;
    field_add(fields, "authority", field_text(&reply, "authority"));
    if (!gate_control_ask(gate, FRAME_GATE_PROBE, NULL, &reply, err))
        return false;
    field_add_count(fields, "door", field_count(&reply, "door"));
    /* Such a caller comes this way with each command, and may lack the keys that others gave. */
    if (sandbox->adopted && field_count(&reply, "door"))
        logins->occasion = AT_COMMAND;
    if (!mask_variables(gate, &reply, &placeholders, err))
        return false;
    field_add_all(fields, "env", &placeholders);
    return true;
}

static void queue_setup(const struct provision *provision, const struct logins *logins,
                        const struct buf *of_gate, struct link *link)
{
    const struct mount_plan *plan = provision->blueprint->plan;
    const struct sandbox *sandbox = provision->blueprint->sandbox;
    const struct layout *layout = &sandbox->layout;
    OWNED char *name = identity_git_name(&layout->settings, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(&layout->settings, &sandbox->pin, sandbox->names.login);
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", WIRE_VERSION);
    field_add(&payload, "stamp", warm_stamp(provision->warm).hex);
    field_add(&payload, "account", sandbox->pin.account.login);
    field_add_count(&payload, "account_id", sandbox->pin.account.id);
    field_add(&payload, "git_name", name);
    field_add(&payload, "git_email", email);
    field_add(&payload, "workspace", layout->workspace);
    field_add(&payload, "projects", layout->projects ? layout->projects : "");
    field_add_all(&payload, "worktree", &plan->outside_worktrees);
    OWNED_STRS struct strs env = {0};
    mask_filter_env(&layout->settings, provision->env, &env);
    field_add_all(&payload, "env", &env);
    buf_add_bytes(&payload, buf_str(of_gate), of_gate->len);
    mount_check_request(layout, plan, provision->just_started ? CHECK_STARTED : CHECK_WALLS,
                        provision->blueprint->traits.shares_kernel, &payload);
    describe_mounts(plan, &payload);
    logins_add_fields(logins, &payload);
    link_queue(link, FRAME_SETUP, &payload);
}

/* Straight from guarded memory to the socket, so that no buffer of ours holds a copy. */
static bool send_credential(struct link *link, const char *name, struct secret *secret,
                            struct err *err)
{
    OWNED_BUF struct buf head = {0};
    frame_add_head(&head, FRAME_CREDENTIAL, strlen(name) + 1 + secret_length(secret));
    buf_add_bytes(&head, name, strlen(name) + 1);
    bool sent = fd_send_all(link->fd, head.data, head.len) &&
                fd_send_all(link->fd, secret_open(secret), secret_length(secret));
    secret_close(secret);
    return sent || err_sys(err, "cannot send the %s credential", name);
}

static bool check_mounts(struct provision *provision, const struct link *link,
                         const struct frame *reply, struct err *err)
{
    const struct blueprint *blueprint = provision->blueprint;
    OWNED_MOUNT_REPORT struct mount_report report = {0};
    struct mount_check check = {.sandbox = blueprint->sandbox,
                                .plan = blueprint->plan,
                                .container = provision->container,
                                .just_started = provision->just_started,
                                .may_restart = provision->may_restart};
    mount_report_read(reply, link->wrapped, &report);
    bool ok = mount_check_judge(&check, &report, err);
    provision->lacking = check.lacking;
    provision->idle = report.is_idle;
    return ok;
}

/* A real credential goes only into a sandbox that is open. With no network, it has no use. */
static bool hand_over_token(struct link *link, const struct sandbox *sandbox,
                            struct gate_control *gate, struct secret *real, struct err *err)
{
    OWNED_SECRET struct secret *masked = NULL;
    if (gate->sandbox && !mask_github(gate, real, &masked, err))
        return false;
    struct secret *token = sandbox_network(sandbox) == NETWORK_OPEN ? real : masked;
    return !token || send_credential(link, "github", token, err);
}

static bool hand_over_login(struct link *link, const struct logins *logins,
                            struct gate_control *gate, enum llm_id id, struct err *err)
{
    struct secret *real = logins->offers[id].credential;
    OWNED_SECRET struct secret *masked = NULL;
    if (gate->sandbox && !mask_agent(gate, id, real, &masked, err))
        return false;
    struct secret *credential = sandbox_network(logins->sandbox) == NETWORK_OPEN ? real : masked;
    return !credential || send_credential(link, llms[id].name, credential, err);
}

static bool commit(struct link *link, struct logins *logins, struct gate_control *gate,
                   struct err *err)
{
    struct frame reply;
    for (enum llm_id id = 0; id < LLM_COUNT; id++)
        if (logins->in_exchange[id] && !hand_over_login(link, logins, gate, id, err))
            return false;
    link_queue(link, FRAME_COMMIT, NULL);
    return channel_ask(link, &reply, err) && logins_settle(logins, &reply, err);
}

bool provision_run(struct provision *provision, struct err *err)
{
    const struct sandbox *sandbox = provision->blueprint->sandbox;
    struct secret *token = provision->identity->token.secret;
    OWNED_LOGINS struct logins logins = LOGINS(sandbox, AT_SET_UP);
    OWNED_LINK struct link link = LINK_CLOSED;
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_BUF struct buf of_gate = {0};
    struct frame reply;
    if (strict_is_on(&sandbox->layout.settings)) /* no warm command may come before `verify` */
        warm_suspend(sandbox);
    if (!mask_check_env(&sandbox->layout.settings, provision->env, err) ||
        !prepare_gate(provision, &gate, &logins, &of_gate, err) ||
        !logins_gather(&logins, &provision->blueprint->plan->mounts, err) ||
        !channel_open(&provision->warm->route, sandbox_setting(sandbox, SET_TRANSPORT), &link, err))
        return false;
    unmasked_proxy_warn(&sandbox->layout.settings);
    queue_setup(provision, &logins, &of_gate, &link);
    return channel_ask(&link, &reply, err) && check_mounts(provision, &link, &reply, err) &&
           hand_over_token(&link, sandbox, &gate, token, err) && commit(&link, &logins, &gate, err);
}

bool provision_renew(struct logins *logins, const struct warm *warm, struct err *err)
{
    const struct route *route = &warm->route;
    OWNED_LINK struct link link = LINK_CLOSED;
    OWNED_BUF struct buf payload = {0};
    struct frame reply;
    if (!logins_gather(logins, NULL, err))
        return false;
    if (!logins_need_exchange(logins))
        return logins_settle(logins, NULL, err);
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    /* The socket may by now be another container's, one that may have only placeholders. */
    if (!channel_open(route, sandbox_setting(logins->sandbox, SET_TRANSPORT), &link, err) ||
        !warm_is_current(logins->sandbox, route) ||
        (sandbox_network(logins->sandbox) == NETWORK_ALLOWLIST &&
         !gate_control_open(&gate, logins->sandbox, route, err)))
        return true;
    field_add_count(&payload, "version", WIRE_VERSION);
    if (logins->occasion == AT_COMMAND)
        field_add(&payload, "stamp", warm_stamp(warm).hex);
    logins_add_fields(logins, &payload);
    link_queue(&link, FRAME_RENEW, &payload);
    if (logins->occasion == AT_COMMAND)
        wake_if_silent(logins->sandbox, route, &link);
    /* PID 1 agrees only if its mounts have been checked since it started. */
    return !channel_ask(&link, &reply, err) || commit(&link, logins, &gate, err);
}
