/* Sets a running sandbox up: checks its mounts from inside, then sends the identity and the logins.
 */
#include "sandbox/setup.h"

#include "egress/egress.h"
#include "identity/identity.h"
#include "protocol/paths.h"

#include <poll.h>
#include <string.h>

enum {
    SILENCE_MS = 1000,
    NOTES_MAX = 20
};

static void unpause(const struct engine *engine, const char *name)
{
    OWNED_CONTAINER struct container_info container = {0};
    if (container_inspect(engine, name, &container, ERR_IGNORED) &&
        container.state == CONTAINER_PAUSED && container_unpause(engine, name, ERR_IGNORED))
        log_note("%s was paused, and runs again", name);
}

void sandbox_unpause(const struct sandbox *sandbox, const struct sandbox_address *address)
{
    if (sandbox->is_pod || credential_watch_has_paused(sandbox))
        return;
    if (sandbox_is_gated(sandbox))
        unpause(&address->engine, sandbox->names.gate);
    unpause(&address->engine, sandbox->names.container);
}

void sandbox_unpause_if_silent(const struct sandbox *sandbox, const struct sandbox_address *address,
                               struct conn *conn)
{
    int64_t deadline = clock_ms() + SILENCE_MS;
    if (conn->has_engine_framing) /* the engine starts no relay in a paused container */
        return;
    (void)conn_send(conn, deadline, ERR_IGNORED);
    if (poll(&(struct pollfd){.fd = conn->fd, .events = POLLIN}, 1, clock_left_ms(deadline)) == 0)
        sandbox_unpause(sandbox, address);
}

static void add_path(struct buf *payload, const char *key, const struct mount *bind,
                     const char *path)
{
    OWNED char *place = path_join(bind->target, path_below(bind->source, path));
    field_add(payload, key, place);
}

static bool lies_in_repository(const struct mount_scan *scan, const char *path)
{
    for (size_t i = 0; i < scan->repositories.count; i++)
        if (path_below(scan->repositories.items[i], path))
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
            !path_below(PATH_HOME, mount->target) && !str_eq(mount->target, PATH_INBOX)) {
            field_add(payload, "bind_source", mount->source);
            field_add(payload, "bind_target", mount->target);
        } else if (mount->copy_kind == COPY_HOOKS) {
            bool is_mounted = path_below(bind->source, mount->repository) != NULL;
            field_add(payload, "hooks", mount->target);
            field_add(payload, "hooks_bind", bind->target);
            add_path(payload, "hooks_repository", bind,
                     is_mounted ? mount->repository : bind->source);
        } else if (wall_of(mount) == &walls[WALL_HIDDEN] &&
                   lies_in_repository(&plan->scan, mount->source)) {
            field_add_count(payload, "hides_files", 1);
        }
    }
}

/* The gate is ready before the sandbox learns of it. */
static bool prepare_gate(const struct sandbox_setup *setup, struct gate_control *gate,
                         struct agent_sync *agents, struct buf *fields, struct err *err)
{
    const struct sandbox *sandbox = setup->spec->sandbox;
    OWNED_STRS struct strs placeholders = {0};
    struct frame reply;
    if (!sandbox_is_gated(sandbox))
        return true;
    if (!gate_control_open(gate, sandbox, &setup->cache->address, err) ||
        !gate_control_send_rules(gate, setup->container, UPSTREAM_FROM_ENV, &reply, err))
        return false;
    field_add(fields, "authority", field_text(&reply, "authority"));
    if (!gate_control_request(gate, FRAME_GATE_PROBE, NULL, &reply, err))
        return false;
    int64_t proxy_is_listening = field_count(&reply, "door");
    field_add_count(fields, "door", proxy_is_listening);
    /* A caller whose settings are laxer than the container's runs the set-up with each command,
     * and may lack the keys that other callers gave. */
    if (sandbox->adopted && proxy_is_listening)
        agents->trigger = SYNC_AT_COMMAND;
    if (!mask_variables(gate, &reply, &placeholders, err))
        return false;
    field_add_all(fields, "env", &placeholders);
    return true;
}

static void queue_setup(const struct sandbox_setup *setup, const struct agent_sync *agents,
                        const struct buf *of_gate, struct conn *conn)
{
    const struct mount_plan *plan = setup->plan;
    const struct sandbox *sandbox = setup->spec->sandbox;
    const struct layout *layout = &sandbox->layout;
    OWNED char *name = identity_git_name(layout->config, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(layout->config, &sandbox->pin, sandbox->names.login);
    OWNED_BUF struct buf payload = {0};
    field_add(&payload, "stamp", conn_cache_setup_id(setup->cache).hex);
    field_add(&payload, "account", sandbox->pin.account.login);
    field_add_count(&payload, "account_id", sandbox->pin.account.id);
    int64_t left_ms = sandbox->expires_ms - clock_wall_us() / 1000;
    field_add_count(&payload, "idle_ms", sandbox->idle_ms);
    field_add_count(&payload, "ttl_ms", !sandbox->expires_ms ? 0 : left_ms > 0 ? left_ms : 1);
    field_add(&payload, "git_name", name);
    field_add(&payload, "git_email", email);
    field_add(&payload, "workspace", layout->workspace);
    field_add(&payload, "projects", layout->projects ? layout->projects : "");
    field_add_all(&payload, "worktree", &plan->outside_worktrees);
    OWNED_STRS struct strs env = {0};
    gate_filter_env(layout->config, setup->env, &env);
    field_add_all(&payload, "env", &env);
    buf_add_bytes(&payload, buf_str(of_gate), of_gate->len);
    mount_check_request(layout, plan, setup->just_started ? CHECK_STARTED : CHECK_WALLS,
                        setup->spec->traits.shares_kernel, &payload);
    describe_mounts(plan, &payload);
    buf_add_bytes(&payload, buf_str(&setup->settings->fields), setup->settings->fields.len);
    agent_sync_add_fields(agents, &payload);
    channel_queue(conn, FRAME_SETUP, &payload);
}

/* Straight from guarded memory to the socket, so that no buffer of ours holds a copy. */
static bool send_credential(struct conn *conn, const char *name, struct secret *secret,
                            struct err *err)
{
    OWNED_BUF struct buf head = {0};
    frame_add_head(&head, FRAME_CREDENTIAL, strlen(name) + 1 + secret_length(secret));
    buf_add_bytes(&head, name, strlen(name) + 1);
    bool sent = fd_send_all(conn->fd, head.data, head.len) &&
                fd_send_all(conn->fd, secret_open(secret), secret_length(secret));
    secret_close(secret);
    return sent || err_sys(err, "cannot send the %s credential", name);
}

static bool check_mounts(struct sandbox_setup *setup, const struct frame *reply, struct err *err)
{
    OWNED_MOUNT_REPORT struct mount_report report = {0};
    struct mount_check check = {.sandbox = setup->spec->sandbox,
                                .plan = setup->plan,
                                .container = setup->container,
                                .just_started = setup->just_started,
                                .may_restart = setup->may_restart};
    mount_report_read(reply, &report);
    bool ok = mount_check_evaluate(&check, &report, err);
    setup->lost_mount = check.lost_mount;
    setup->is_idle = report.is_idle;
    return ok;
}

/* A real credential goes only into a sandbox that is open. With no network, it has no use. */
static bool send_github_token(struct conn *conn, const struct sandbox *sandbox,
                              struct gate_control *gate, struct secret *real, struct err *err)
{
    OWNED_SECRET struct secret *masked = NULL;
    if (gate->sandbox && !mask_github(gate, real, &masked, err))
        return false;
    struct secret *token = sandbox->layout.config->network == NETWORK_OPEN ? real : masked;
    return !token || send_credential(conn, "github", token, err);
}

static bool send_agent_credential(struct conn *conn, const struct agent_sync *agents,
                                  struct gate_control *gate, enum agent_id id, struct err *err)
{
    struct secret *real = agents->credentials[id].credential;
    OWNED_SECRET struct secret *masked = NULL;
    if (gate->sandbox && !mask_agent(gate, id, real, &masked, err))
        return false;
    struct secret *credential =
        agents->sandbox->layout.config->network == NETWORK_OPEN ? real : masked;
    return !credential || send_credential(conn, agent_table[id].name, credential, err);
}

static bool commit(struct conn *conn, struct agent_sync *agents, struct gate_control *gate,
                   struct err *err)
{
    struct frame reply;
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (agents->to_send[id] && !send_agent_credential(conn, agents, gate, id, err))
            return false;
    if (!channel_request(conn, FRAME_COMMIT, NULL, &reply, err))
        return false;
    OWNED_STRS struct strs notes = {0};
    field_all(&reply, "note", &notes);
    for (size_t i = 0; i < notes.count && i < NOTES_MAX; i++)
        log_warning("%.1000s", notes.items[i]);
    return agent_sync_finish(agents, &reply, err);
}

bool sandbox_setup_run(struct sandbox_setup *setup, struct err *err)
{
    const struct sandbox *sandbox = setup->spec->sandbox;
    struct secret *token = setup->token;
    OWNED_AGENT_SYNC struct agent_sync agents = AGENT_SYNC(sandbox, SYNC_AT_SETUP);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_BUF struct buf of_gate = {0};
    struct frame reply;
    if (*setup->container->unasked)
        return pod_refuse(setup->container->unasked, err);
    if (sandbox->layout.config->strict) /* no warm command may come before `verify` */
        sandbox_invalidate_conn_cache(sandbox);
    if (!mask_check_env(sandbox->layout.config, setup->env, err) ||
        !prepare_gate(setup, &gate, &agents, &of_gate, err) ||
        !agent_sync_read_host(&agents, &setup->plan->mounts, err) ||
        !channel_open(&setup->cache->address, &conn, err))
        return false;
    unmasked_proxy_warn(sandbox->layout.config);
    queue_setup(setup, &agents, &of_gate, &conn);
    if (!channel_reply(&conn, &reply, err) || !check_mounts(setup, &reply, err))
        return false;
    const struct buf *dotfiles = &setup->settings->dotfiles;
    if (field_count(&reply, "takes_dotfiles") &&
        !fd_send_all(conn.fd, dotfiles->data, dotfiles->len))
        return err_sys(err, "cannot send the dotfiles");
    return send_github_token(&conn, sandbox, &gate, token, err) &&
           commit(&conn, &agents, &gate, err);
}

bool sandbox_setup_renew(struct agent_sync *agents, const struct conn_cache *cache, struct err *err)
{
    const struct sandbox_address *address = &cache->address;
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf payload = {0};
    struct frame reply;
    if (!agent_sync_read_host(agents, NULL, err))
        return false;
    if (!agent_sync_has_changes(agents))
        return agent_sync_finish(agents, NULL, err);
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    /* The socket may by now be another container's, one that may have only placeholders. */
    if (!channel_open(address, &conn, err) || !conn_cache_is_current(agents->sandbox, address) ||
        (sandbox_is_gated(agents->sandbox) &&
         !gate_control_open(&gate, agents->sandbox, address, err)))
        return true;
    if (agents->trigger == SYNC_AT_COMMAND)
        field_add(&payload, "stamp", conn_cache_setup_id(cache).hex);
    agent_sync_add_fields(agents, &payload);
    channel_queue(&conn, FRAME_RENEW, &payload);
    if (agents->trigger == SYNC_AT_COMMAND)
        sandbox_unpause_if_silent(agents->sandbox, address, &conn);
    /* PID 1 agrees only if its mounts have been checked since it started. */
    return !channel_reply(&conn, &reply, err) || commit(&conn, agents, &gate, err);
}
