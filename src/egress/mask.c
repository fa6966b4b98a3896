#include "egress/egress.h"

#include "identity/agents.h"

#include <string.h>

#define TOKEN_OWNER "account_id"

enum {
    MASKED_VALUE_MAX = 8192
};

static char *placeholder_of(const struct gate_control *gate, const char *name, const char *real)
{
    return placeholder_for(json_text_at(gate->state, GATE_SEED), name, real);
}

/* The value goes straight to the socket, so that no buffer of ours holds a copy. */
static bool send_secret(struct gate_control *gate, const char *name, const char *hosts,
                        const char *real, struct err *err)
{
    OWNED char *placeholder = placeholder_of(gate, name, real);
    OWNED_STRS struct strs items = {0};
    OWNED_BUF struct buf fields = {0};
    OWNED_BUF struct buf head = {0};
    strs_split(&items, hosts, " ");
    field_add_count(&fields, "version", PROTOCOL_VERSION);
    field_add(&fields, "name", name);
    field_add(&fields, "placeholder", placeholder);
    field_add_all(&fields, "host", &items);
    buf_add(&fields, "value=");
    frame_add_head(&head, FRAME_GATE_SECRET, fields.len + strlen(real) + 1);
    buf_add_bytes(&head, fields.data, fields.len);
    struct frame reply;
    if (!fd_send_all(gate->conn.fd, head.data, head.len) ||
        !fd_send_all(gate->conn.fd, real, strlen(real) + 1))
        return err_sys(err, "cannot give the gate the %s credential", name);
    return channel_reply(&gate->conn, &reply, err) || err_context(err, "masking %s", name);
}

bool mask_github(struct gate_control *gate, struct secret *real, struct secret **masked,
                 struct err *err)
{
    int64_t account = gate->sandbox->pin.account.id;
    bool is_same_account = json_count_at(gate->state, TOKEN_OWNER) == account;
    if (!real)
        return is_same_account || send_secret(gate, MASKED_GITHUB, "", "", err);
    json_object_set_new(gate->state, TOKEN_OWNER, json_integer(account));
    bool ok = send_secret(gate, MASKED_GITHUB, "", secret_open(real), err);
    secret_close(real);
    OWNED char *placeholder = placeholder_of(gate, MASKED_GITHUB, "");
    *masked = secret_from(placeholder, strlen(placeholder));
    return ok && (is_same_account || gate_state_save(gate->sandbox, gate->state, err));
}

/* The token stands in the credential twice: by itself, and in what the CLI is to find. */
static struct secret *substitute(const struct frame *credential, const char *placeholder)
{
    const char *token = field_text(credential, "token"), *rest = field_text(credential, "content");
    OWNED_BUF struct buf content = {0};
    OWNED_BUF struct buf body = {0};
    OWNED char *quoted = str_fmt("\"%s\"", token);
    for (const char *at; (at = strstr(rest, quoted)); rest = at + strlen(quoted))
        buf_addf(&content, "%.*s\"%s\"", (int)(at - rest), rest, placeholder);
    buf_add(&content, rest);
    mem_wipe(quoted, strlen(quoted));
    field_add(&body, "kind", field_text(credential, "kind"));
    field_add(&body, "token", placeholder);
    field_add(&body, "content", content.data);
    return secret_from(body.data, body.len);
}

bool mask_agent(struct gate_control *gate, enum agent_id id, struct secret *real,
                struct secret **masked, struct err *err)
{
    const struct agent *agent = &agent_table[id];
    if (!real)
        return send_secret(gate, agent->name, "", "", err);
    struct frame credential = {FRAME_CREDENTIAL, secret_open(real), secret_length(real)};
    const char *token = field_text(&credential, "token");
    bool is_key = str_eq(field_text(&credential, "kind"), "key");
    OWNED char *placeholder = placeholder_of(gate, agent->name, token);
    bool ok =
        send_secret(gate, agent->name, is_key ? agent->key_hosts : agent->oauth_hosts, token, err);
    *masked = substitute(&credential, placeholder);
    secret_close(real);
    return ok;
}

void mask_names(const struct config *config, struct strs *names)
{
    for (size_t i = 0; i < config->mask.count; i++) {
        const char *host;
        OWNED char *name = egress_split_mask(config->mask.items[i], &host);
        if (!strs_has(names, name))
            strs_add(names, name);
    }
}

static char *hosts_of(const struct config *config, const char *variable)
{
    OWNED char *prefix = str_fmt("%s@", variable);
    struct buf hosts = {0};
    for (size_t i = 0; i < config->mask.count; i++)
        if (str_starts(config->mask.items[i], prefix))
            buf_addf(&hosts, "%s ", config->mask.items[i] + strlen(prefix));
    return buf_take(&hosts);
}

static bool fits_header(const char *variable, const char *value, struct err *err)
{
    size_t length = 0;
    while (value[length] >= ' ' && value[length] <= '~')
        length++;
    if (!value[length] && length <= MASKED_VALUE_MAX)
        return true;
    err_usage(err, "SANDBOX_MASK: the value of %s cannot stand in an HTTP header", variable);
    return err_hint(err, "Give it at most %d printable ASCII characters, with no line break.",
                    MASKED_VALUE_MAX);
}

/* held has "NAME DIGEST PLACEHOLDER" for each credential in the gate. */
static const char *held_placeholder(const struct strs *held, const char *name)
{
    OWNED char *prefix = str_fmt("%s ", name);
    for (size_t i = 0; i < held->count; i++)
        if (str_starts(held->items[i], prefix))
            return strrchr(held->items[i], ' ') + 1;
    return NULL;
}

/* A caller that lacks the variable leaves the gate with an earlier caller's value. */
static bool mask_variable(struct gate_control *gate, const char *variable, const struct strs *held,
                          struct strs *env, struct err *err)
{
    OWNED char *name = str_fmt("$%s", variable);
    OWNED char *hosts = hosts_of(gate->sandbox->layout.config, variable);
    const char *real = env_text(variable), *kept = held_placeholder(held, name);
    if (!*real) {
        if (kept && str_eq(json_text_at(gate->state, name), hosts)) {
            strs_addf(env, "%s=%s", variable, kept);
            return true;
        }
        log_warning("SANDBOX_MASK names %s, which is not set here, so the gate has no value for it",
                    variable);
        return send_secret(gate, name, "", "", err);
    }
    OWNED char *placeholder = placeholder_of(gate, name, real);
    strs_addf(env, "%s=%s", variable, placeholder);
    json_object_set_new(gate->state, name, json_string(hosts));
    return fits_header(variable, real, err) && send_secret(gate, name, hosts, real, err) &&
           gate_state_save(gate->sandbox, gate->state, err);
}

bool mask_variables(struct gate_control *gate, const struct frame *probed, struct strs *env,
                    struct err *err)
{
    OWNED_STRS struct strs variables = {0};
    OWNED_STRS struct strs held = {0};
    field_all(probed, "secret", &held);
    mask_names(gate->sandbox->layout.config, &variables);
    for (size_t i = 0; i < variables.count; i++)
        if (!mask_variable(gate, variables.items[i], &held, env, err))
            return false;
    for (size_t i = 0; i < held.count; i++) {
        OWNED char *name = str_ndup(held.items[i], strcspn(held.items[i], " "));
        if (*name == '$' && !strs_has(&variables, name + 1) &&
            !send_secret(gate, name, "", "", err))
            return false;
    }
    return true;
}

bool mask_check_env(const struct config *config, const struct strs *env, struct err *err)
{
    if (config->network == NETWORK_OPEN)
        return true;
    OWNED_STRS struct strs masked = {0};
    mask_names(config, &masked);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED_STRS struct strs names = {0};
        strs_split(&names, providers[id]->variables, " ");
        if (providers[id]->also_read)
            strs_add(&names, providers[id]->also_read);
        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.items[i], *value = strs_value(env, name);
            if (!value || !*value || !str_eq(value, env_text(name)) || strs_has(&masked, name))
                continue;
            err_refuse(err, "to pass the host's %s into a sandbox that holds only placeholders",
                       name);
            return err_hint(err,
                            "Run `sandbox config add SANDBOX_LLM %s` instead, or `sandbox config "
                            "add SANDBOX_MASK %s@%s`.",
                            agent_table[id].name, name, agent_table[id].key_hosts);
        }
    }
    return true;
}

void gate_filter_env(const struct config *config, const struct strs *env, struct strs *kept)
{
    OWNED_STRS struct strs masked = {0};
    bool is_open = config->network == NETWORK_OPEN;
    mask_names(config, &masked);
    for (size_t i = 0; i < env->count; i++) {
        OWNED char *name = str_ndup(env->items[i], strcspn(env->items[i], "="));
        if (!strs_has(&masked, name) && (is_open || !network_is_proxy_variable(name)))
            strs_add(kept, env->items[i]);
    }
}

char *proxy_password_variable(const struct config *config)
{

    OWNED_STRS struct strs allowed = {0};
    OWNED_STRS struct strs env = {0};
    env_forward_allowed(&config->env_allowlist, environ, &allowed);
    gate_filter_env(config, &allowed, &env);
    return env_forward_proxy_with_password(&env);
}

void unmasked_proxy_warn(const struct config *config)
{
    OWNED char *name = proxy_password_variable(config);
    if (name)
        log_warning("%s holds a proxy's password, which every program in the sandbox can read; "
                    "after `sandbox config set SANDBOX_NETWORK allowlist` it stays in the gate",
                    name);
}
