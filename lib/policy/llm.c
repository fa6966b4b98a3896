#include "policy/llm.h"

#include "base/buf.h"
#include "policy/llm_routes.h"

const struct llm llms[LLM_COUNT] = {
    [LLM_CLAUDE] =
        {
            .name = "claude",
            .title = "Claude Code",
            .folder = ".claude",
            .moved_by = "CLAUDE_CONFIG_DIR",
            .below_moved = "",
            .login_file = ".credentials.json",
            .instructions = "CLAUDE.md",
            .settings = "settings.json hooks commands agents output-styles",
            .stores = {{"login", ".credentials.json", "claudeAiOauth", "claudeAiOauth.accessToken"},
                       {"key", ".claude.json", "primaryApiKey", "primaryApiKey"}},
            .key_hosts = "api.anthropic.com",
            .login_hosts = "api.anthropic.com " LLM_CONNECTORS_HOST,
            .preset = "api.anthropic.com:443 platform.claude.com:443 claude.ai:443 "
                      "downloads.claude.ai:443",
        },
    [LLM_CODEX] =
        {
            .name = "codex",
            .title = "Codex",
            .folder = ".codex",
            .moved_by = "CODEX_HOME",
            .below_moved = "",
            .login_file = "auth.json",
            .instructions = "AGENTS.md",
            .settings = "config.toml hooks.json hooks prompts rules",
            .stores = {{"login", "auth.json", NULL, "tokens.access_token"},
                       {"key", "auth.json", NULL, "OPENAI_API_KEY"}},
            .key_hosts = "api.openai.com",
            .login_hosts = "chatgpt.com",
            .preset = "api.openai.com:443 auth.openai.com:443 chatgpt.com:443",
        },
    [LLM_GEMINI] =
        {
            .name = "gemini",
            .title = "Gemini CLI",
            .folder = ".gemini",
            .moved_by = "GEMINI_CLI_HOME",
            .below_moved = ".gemini",
            .login_file = "oauth_creds.json",
            .instructions = "GEMINI.md",
            .sealed_file = "gemini-credentials.json",
            .settings = "settings.json hooks commands",
            .stores = {{"login", "oauth_creds.json", NULL, "access_token"},
                       {"key", ".env", "GEMINI_API_KEY", NULL}},
            .key_hosts = "generativelanguage.googleapis.com",
            .login_hosts = "cloudcode-pa.googleapis.com oauth2.googleapis.com www.googleapis.com",
            .preset = "generativelanguage.googleapis.com:443 cloudcode-pa.googleapis.com:443 "
                      "oauth2.googleapis.com:443",
        },
};

enum llm_id llm_named(const char *name)
{
    enum llm_id id = 0;
    while (id < LLM_COUNT && !str_eq(name, llms[id].name))
        id++;
    return id;
}

char *llm_names(const char *conjunction)
{
    struct buf names = {0};
    for (enum llm_id id = 0; id + 1 < LLM_COUNT; id++)
        buf_addf(&names, "%s%s", id ? ", " : "", llms[id].name);
    buf_addf(&names, " %s %s", conjunction, llms[LLM_COUNT - 1].name);
    return buf_take(&names);
}

bool llm_check_choice(char *item, struct err *err)
{
    if (str_eq(item, "auto") || str_eq(item, "none") || llm_named(item) != LLM_COUNT)
        return true;
    err_usage(err, "\"%.120s\" is not a valid value", item);
    OWNED char *names = llm_names("and");
    return err_cure(err, "Give auto, none, or a list of %s.", names);
}

enum llm_choice llm_choice(const struct strs *setting, enum llm_id id)
{
    if (strs_has(setting, "none"))
        return LLM_OFF;
    if (strs_has(setting, llms[id].name))
        return LLM_NAMED;
    return strs_has(setting, "auto") ? LLM_IF_PERSONAL : LLM_OFF;
}
