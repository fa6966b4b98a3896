#include "egress/egress.h"

#include "image/image.h"

#include <string.h>

bool gate_control_open(struct gate_control *gate, const struct sandbox *sandbox,
                       const struct sandbox_address *to_sandbox, struct err *err)
{
    struct sandbox_address address = gate_address(sandbox, to_sandbox);
    gate->state = gate_state_load(sandbox, err);
    if (!gate->state || !channel_open(&address, &gate->conn, err))
        return err_context(err, "reaching the gate");
    gate->sandbox = sandbox;
    return true;
}

void gate_control_close(struct gate_control *gate)
{
    conn_close(&gate->conn);
    json_release(&gate->state);
}

bool gate_control_request(struct gate_control *gate, enum frame_type type, const struct buf *fields,
                          struct frame *reply, struct err *err)
{
    return channel_request(&gate->conn, type, fields, reply, err) || err_context(err, "the gate");
}

/* The items of SANDBOX_ALLOW, with the masked variables' hosts and those from `net allow`. */
static void gate_allowed(const struct sandbox *sandbox, json_t *state, struct strs *items)
{
    const struct config *config = sandbox->layout.config;
    strs_add_all(items, &config->allow);
    for (size_t i = 0; i < config->mask.count; i++)
        strs_add(items, strchr(config->mask.items[i], '@') + 1);
    if (strs_has(&config->llm_permit, AGENT_PERMIT_CONNECTORS) && strs_has(items, "@llm"))
        strs_add(items, AGENT_CONNECTORS_HOST ":443");
    json_to_strs(json_at(state, GATE_GRANTED), items);
}

static void gate_denied(const struct sandbox *sandbox, json_t *state, struct strs *items)
{
    strs_add_all(items, &sandbox->layout.config->deny);
    json_to_strs(json_at(state, GATE_DENIED), items);
}

/* What a refusal tells the user to run. */
static char *allow_command(const struct sandbox *sandbox)
{
    if (sandbox->layout.config->strict)
        return str_dup("config add SANDBOX_ALLOW");
    const char *id = sandbox->names.scratch;
    return str_fmt(EGRESS_ALLOW_COMMAND "%s%s",
                   id                                ? " --in "
                   : sandbox->layout.is_devcontainer ? " --devcontainer"
                                                     : "",
                   id ? id : "");
}

bool gate_control_egress(struct gate_control *gate, const struct container_info *container,
                         struct egress *egress, struct err *err)
{
    OWNED_JSON json_t *network = image_network_load(gate->sandbox, container, err);
    OWNED_STRS struct strs allowed = {0};
    OWNED_STRS struct strs denied = {0};
    gate_allowed(gate->sandbox, gate->state, &allowed);
    gate_denied(gate->sandbox, gate->state, &denied);
    struct egress_settings settings = {.allow = allowed,
                                       .deny = denied,
                                       .package_hosts = json_text_at(network, IMAGE_PACKAGE_HOSTS)};
    return network && egress_load(egress, &settings, err);
}

/* A line that a killed gate left half written is passed over. */
bool gate_read_lines(const char *bytes, size_t size, gate_line_taker *take, void *context,
                     struct err *err)
{
    for (const char *at = bytes, *end = at + size; at < end;) {
        const char *stop = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((stop ? stop : end) - at);
        OWNED_JSON json_t *line = json_loadb(at, length, 0, NULL);
        if (json_is_object(line) && !take(context, line, err))
            return false;
        at += length + (stop != NULL);
    }
    return true;
}

bool gate_receive_lines(struct conn *conn, int64_t deadline, gate_line_taker *take, void *context,
                        struct frame *reply, struct err *err)
{
    if (!conn_send(conn, deadline, err))
        return err_context(err, "asking the gate");
    while (conn_receive(conn, reply, deadline, err)) {
        if (reply->type != FRAME_STDOUT)
            return reply->type == FRAME_DONE || frame_read_error(reply, err);
        if (!gate_read_lines(reply->bytes, reply->length, take, context, err))
            return false;
    }
    return err_context(err, "hearing from the gate");
}

static void gate_owners(const struct sandbox *sandbox, struct strs *owners)
{
    if (sandbox->layout.config->text[SET_PUSH_OWNERS])
        strs_add_all(owners, &sandbox->layout.config->push_owners);
    else if (*sandbox->pin.account.login)
        strs_add(owners, sandbox->pin.account.login);
}

static void add_upstream(struct buf *fields)
{
    static const char *const names[][2] = {
        {"http_proxy", "HTTP_PROXY"}, {"https_proxy", "HTTPS_PROXY"}, {"no_proxy", "NO_PROXY"}};
    OWNED_STRS struct strs env = {0};
    env_forward_proxies(environ, &env);
    bool names_proxy = false;
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = strs_value(&env, names[i][0]);
        if (!value || !*value)
            value = strs_value(&env, names[i][1]);
        field_add(fields, names[i][0], value ? value : "");
        names_proxy |= !str_eq(names[i][0], "no_proxy") && (value || strs_value(&env, names[i][0]));
    }
    field_add_count(fields, "keep_proxy", !names_proxy);
}

bool gate_control_send_rules(struct gate_control *gate, const struct container_info *container,
                             enum proxy_source upstream, struct frame *reply, struct err *err)
{
    const struct sandbox *sandbox = gate->sandbox;
    OWNED_BUF struct buf fields = {0};
    OWNED_STRS struct strs allowed = {0};
    OWNED_STRS struct strs denied = {0};
    OWNED_STRS struct strs hosts = {0};
    OWNED char *command = allow_command(sandbox);
    OWNED_STRS struct strs owners = {0};
    OWNED_JSON json_t *network = image_network_load(sandbox, container, err);
    if (!network)
        return false;
    field_add(&fields, "package_hosts", json_text_at(network, IMAGE_PACKAGE_HOSTS));
    field_add(&fields, "certificates", json_text_at(network, IMAGE_CERTIFICATES));
    field_add(&fields, "seed", json_text_at(gate->state, GATE_SEED));
    field_add(&fields, "account", sandbox->pin.account.login);
    gate_allowed(sandbox, gate->state, &allowed);
    gate_denied(sandbox, gate->state, &denied);
    container_hosts(sandbox, container, &hosts);
    gate_owners(sandbox, &owners);
    field_add_all(&fields, "allow", &allowed);
    field_add_all(&fields, "deny", &denied);
    field_add(&fields, "allow_command", command);
    field_add_all(&fields, "host", &hosts);
    field_add_all(&fields, "owner", &owners);
    field_add_all(&fields, "permit", &sandbox->layout.config->github_permit);
    field_add_all(&fields, "llm_permit", &sandbox->layout.config->llm_permit);
    if (upstream == UPSTREAM_FROM_ENV)
        add_upstream(&fields);
    else
        field_add_count(&fields, "keep_proxy", 1);
    config_store(sandbox->layout.config, gate->state, KEPT_BY_GATE);
    return gate_state_save(sandbox, gate->state, err) &&
           gate_control_request(gate, FRAME_GATE_RULES, &fields, reply, err);
}
