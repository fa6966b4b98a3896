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
                             enum upstream upstream, struct frame *reply, struct err *err)
{
    const struct sandbox *sandbox = gate->sandbox;
    OWNED_BUF struct buf fields = {0};
    OWNED_STRS struct strs allowed = {0};
    OWNED_STRS struct strs hosts = {0};
    OWNED_STRS struct strs owners = {0};
    OWNED_JSON json_t *network = image_network_load(sandbox, container->image_id, err);
    if (!network)
        return false;
    field_add(&fields, "package_hosts", json_text_at(network, IMAGE_PACKAGE_HOSTS));
    field_add(&fields, "certificates", json_text_at(network, IMAGE_CERTIFICATES));
    field_add(&fields, "seed", json_text_at(gate->state, GATE_SEED));
    field_add(&fields, "account", sandbox->pin.account.login);
    gate_allowed(sandbox, gate->state, &allowed);
    container_hosts(sandbox, container, &hosts);
    gate_owners(sandbox, &owners);
    field_add_all(&fields, "allow", &allowed);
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
