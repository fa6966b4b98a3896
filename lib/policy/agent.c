#include "policy/agent.h"

#include "base/buf.h"
#include "policy/agent_routes.h"

const struct agent agent_table[AGENT_COUNT] = {
    [AGENT_CLAUDE] =
        {
            .name = "claude",
            .title = "Claude Code",
            .folder = ".claude",
            .folder_variable = "CLAUDE_CONFIG_DIR",
            .folder_suffix = "",
            .auth_file = ".credentials.json",
            .instructions = "CLAUDE.md",
            .settings = "settings.json hooks commands agents output-styles",
            .stores = {{"login", ".credentials.json", "claudeAiOauth", "claudeAiOauth.accessToken"},
                       {"key", ".claude.json", "primaryApiKey", "primaryApiKey"}},
            .key_hosts = "api.anthropic.com",
            .oauth_hosts = "api.anthropic.com " AGENT_CONNECTORS_HOST,
            .preset = "api.anthropic.com:443 platform.claude.com:443 claude.ai:443 "
                      "downloads.claude.ai:443",
        },
    [AGENT_CODEX] =
        {
            .name = "codex",
            .title = "Codex",
            .folder = ".codex",
            .folder_variable = "CODEX_HOME",
            .folder_suffix = "",
            .auth_file = "auth.json",
            .instructions = "AGENTS.md",
            .settings = "config.toml hooks.json hooks prompts rules",
            .stores = {{"login", "auth.json", NULL, "tokens.access_token"},
                       {"key", "auth.json", NULL, "OPENAI_API_KEY"}},
            .key_hosts = "api.openai.com",
            .oauth_hosts = "chatgpt.com",
            .preset = "api.openai.com:443 auth.openai.com:443 chatgpt.com:443",
        },
    [AGENT_GEMINI] =
        {
            .name = "gemini",
            .title = "Gemini CLI",
            .folder = ".gemini",
            .folder_variable = "GEMINI_CLI_HOME",
            .folder_suffix = ".gemini",
            .auth_file = "oauth_creds.json",
            .instructions = "GEMINI.md",
            .encrypted_auth_file = "gemini-credentials.json",
            .settings = "settings.json hooks commands",
            .stores = {{"login", "oauth_creds.json", NULL, "access_token"},
                       {"key", ".env", "GEMINI_API_KEY", NULL}},
            .key_hosts = "generativelanguage.googleapis.com",
            .oauth_hosts = "cloudcode-pa.googleapis.com oauth2.googleapis.com www.googleapis.com",
            .preset = "generativelanguage.googleapis.com:443 cloudcode-pa.googleapis.com:443 "
                      "oauth2.googleapis.com:443",
        },
};

enum agent_id agent_from_name(const char *name)
{
    enum agent_id id = 0;
    while (id < AGENT_COUNT && !str_eq(name, agent_table[id].name))
        id++;
    return id;
}

char *agent_names(const char *conjunction)
{
    struct buf names = {0};
    for (enum agent_id id = 0; id + 1 < AGENT_COUNT; id++)
        buf_addf(&names, "%s%s", id ? ", " : "", agent_table[id].name);
    buf_addf(&names, " %s %s", conjunction, agent_table[AGENT_COUNT - 1].name);
    return buf_take(&names);
}

bool agent_check_choice(char *item, struct err *err)
{
    if (str_eq(item, "auto") || str_eq(item, "none") || agent_from_name(item) != AGENT_COUNT)
        return true;
    err_usage(err, "\"%.120s\" is not a valid value", item);
    OWNED char *names = agent_names("and");
    return err_hint(err, "Give auto, none, or a list of %s.", names);
}

enum agent_choice agent_choice(const struct strs *setting, enum agent_id id)
{
    if (strs_has(setting, "none"))
        return AGENT_OFF;
    if (strs_has(setting, agent_table[id].name))
        return AGENT_EXPLICIT;
    return strs_has(setting, "auto") ? AGENT_IF_PERSONAL : AGENT_OFF;
}
