#include "egress/gate_control.h"

#include "config/saved_settings.h"
#include "egress/gate_container.h"
#include "egress/gate_state.h"
#include "image/image.h"
#include "os/env.h"
#include "policy/agent_routes.h"
#include "policy/env_forward.h"

#include <string.h>

bool gate_control_open(struct gate_control *gate, const struct sandbox *sandbox,
                       const struct sandbox_address *to_sandbox, struct err *err)
{
    struct sandbox_address address = gate_address(sandbox, to_sandbox);
    gate->state = gate_state_load(sandbox, err);
    if (!gate->state ||
        !channel_open(&address, sandbox_setting(sandbox, SET_TRANSPORT), &gate->conn, err))
        return err_context(err, "reaching the gate");
    gate->sandbox = sandbox;
    return true;
}

void gate_control_close(struct gate_control *gate)
{
    conn_close(&gate->conn);
    json_release(&gate->state);
}

void gate_control_queue(struct gate_control *gate, enum frame_type type, const struct buf *fields)
{
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", PROTOCOL_VERSION);
    if (fields)
        buf_add_bytes(&payload, buf_str(fields), fields->len);
    conn_queue(&gate->conn, type, &payload);
}

bool gate_control_request(struct gate_control *gate, enum frame_type type, const struct buf *fields,
                          struct frame *reply, struct err *err)
{
    gate_control_queue(gate, type, fields);
    return channel_request(&gate->conn, reply, err) || err_context(err, "the gate");
}

void gate_allowed(const struct sandbox *sandbox, json_t *state, struct strs *items)
{
    OWNED_STRS struct strs masks = {0};
    setting_list(&sandbox->layout.settings, SET_ALLOW, items);
    setting_list(&sandbox->layout.settings, SET_MASK, &masks);
    for (size_t i = 0; i < masks.count; i++)
        strs_add(items, strchr(masks.items[i], '@') + 1);
    OWNED_STRS struct strs permits = {0};
    setting_list(&sandbox->layout.settings, SET_LLM_PERMIT, &permits);
    if (strs_has(&permits, AGENT_PERMIT_CONNECTORS) && strs_has(items, "@llm"))
        strs_add(items, AGENT_CONNECTORS_HOST ":443");
    json_to_strs(json_at(state, GATE_GRANTED), items);
}

void gate_owners(const struct sandbox *sandbox, struct strs *owners)
{
    if (sandbox->layout.settings.values[SET_PUSH_OWNERS])
        setting_list(&sandbox->layout.settings, SET_PUSH_OWNERS, owners);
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

static void add_list(struct buf *fields, const char *key, struct strs *items)
{
    field_add_all(fields, key, items);
    strs_free(items);
    *items = (struct strs){0};
}

bool gate_control_send_rules(struct gate_control *gate, json_t *container, enum upstream upstream,
                             struct frame *reply, struct err *err)
{
    const struct sandbox *sandbox = gate->sandbox;
    OWNED_BUF struct buf fields = {0};
    struct strs items = {0};
    OWNED_JSON json_t *network = image_network_load(sandbox, json_text_at(container, "Image"), err);
    if (!network)
        return false;
    field_add(&fields, "package_hosts", json_text_at(network, IMAGE_PACKAGE_HOSTS));
    field_add(&fields, "certificates", json_text_at(network, IMAGE_CERTIFICATES));
    field_add(&fields, "seed", json_text_at(gate->state, GATE_SEED));
    field_add(&fields, "account", sandbox->pin.account.login);
    gate_allowed(sandbox, gate->state, &items);
    add_list(&fields, "allow", &items);
    container_spec_hosts(sandbox, container, &items);
    add_list(&fields, "host", &items);
    gate_owners(sandbox, &items);
    add_list(&fields, "owner", &items);
    setting_list(&sandbox->layout.settings, SET_GITHUB_PERMIT, &items);
    add_list(&fields, "permit", &items);
    setting_list(&sandbox->layout.settings, SET_LLM_PERMIT, &items);
    add_list(&fields, "llm_permit", &items);
    if (upstream == UPSTREAM_FROM_ENV)
        add_upstream(&fields);
    else
        field_add_count(&fields, "keep_proxy", 1);
    saved_settings_store(gate->state, SAVED_FOR_GATE, &sandbox->layout.settings);
    return gate_state_save(sandbox, gate->state, err) &&
           gate_control_request(gate, FRAME_GATE_RULES, &fields, reply, err);
}
