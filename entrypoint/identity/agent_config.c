#include "entrypoint/identity/agent_config.h"

#include "base/fs.h"
#include "base/json.h"
#include "entrypoint/process/shared_state.h"
#include "policy/agent_routes.h"

#define CLAUDE_CONNECTORS "ENABLE_CLAUDEAI_MCP_SERVERS"

static bool publish(const char *path, const char *name, const struct buf *text, struct err *err)
{
    OWNED_FD int folder = dir_make(path, 0755, err);
    return folder >= 0 && file_publish(folder, name, text, 0644, err);
}

/* Each other profile needs bubblewrap, which cannot start in a container. Codex would then run
 * nothing, and still exit with 0. */
static bool configure_codex(const struct strs *permits, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    buf_add(&text, "default_permissions = \":danger-full-access\"\n"
                   "[allowed_permission_profiles]\n"
                   "\":danger-full-access\" = true\n");
    if (!strs_has(permits, AGENT_PERMIT_CONNECTORS))
        buf_add(&text, "[features]\napps = false\nremote_plugin = false\n");
    return publish("/etc/codex", "requirements.toml", &text, err);
}

static bool configure_claude(const struct strs *permits, struct err *err)
{
    OWNED_JSON json_t *settings = json_object();
    OWNED_BUF struct buf text = {0};
    if (!strs_has(permits, AGENT_PERMIT_CONNECTORS))
        json_object_set_new(settings, "env", json_pack("{s:s}", CLAUDE_CONNECTORS, "false"));
    if (!strs_has(permits, AGENT_PERMIT_CLOUD))
        json_object_set_new(settings, "permissions", json_pack("{s:[s]}", "deny", "RemoteTrigger"));
    buf_add_json(&text, settings, JSON_INDENT(2));
    return publish("/etc/claude-code/managed-settings.d", "sandbox.json", &text, err);
}

/* An organisation's settings on Anthropic's server take the place of the file's. */
static bool set_claude_variable(const struct strs *permits, struct err *err)
{
    OWNED_STRS struct strs env = {0};
    state_get(STATE_ENV, &env);
    if (strs_has(permits, AGENT_PERMIT_CONNECTORS))
        strs_remove(&env, CLAUDE_CONNECTORS "=false");
    else
        strs_assign(&env, CLAUDE_CONNECTORS "=false");
    return state_set(STATE_ENV, &env, err);
}

bool agent_config_write(const struct strs *permits, struct err *err)
{
    if (!configure_codex(permits, err))
        return err_context(err, "configuring Codex");
    if (!configure_claude(permits, err) || !set_claude_variable(permits, err))
        return err_context(err, "configuring Claude Code");
    return true;
}
