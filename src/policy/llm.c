#include "policy/llm.h"

const struct llm llms[LLM_COUNT] = {
    [LLM_CLAUDE] = {"claude", ".claude", "CLAUDE_CONFIG_DIR", "", ".credentials.json", "CLAUDE.md",
                    "api.anthropic.com", "api.anthropic.com"},
    [LLM_CODEX] = {"codex", ".codex", "CODEX_HOME", "", "auth.json", "AGENTS.md", "api.openai.com",
                   "chatgpt.com"},
    [LLM_GEMINI] = {"gemini", ".gemini", "GEMINI_CLI_HOME", ".gemini", "oauth_creds.json",
                    "GEMINI.md", "generativelanguage.googleapis.com",
                    "cloudcode-pa.googleapis.com oauth2.googleapis.com www.googleapis.com"},
};

enum llm_id llm_named(const char *name)
{
    enum llm_id id = 0;
    while (id < LLM_COUNT && !str_eq(name, llms[id].name))
        id++;
    return id;
}

bool llm_check_choice(char *item, struct err *err)
{
    if (str_eq(item, "auto") || str_eq(item, "none") || llm_named(item) != LLM_COUNT)
        return true;
    err_usage(err, "\"%.120s\" is not a valid value", item);
    return err_cure(err, "Give auto, none, or a list of claude, codex and gemini.");
}

enum llm_choice llm_choice(const struct strs *setting, enum llm_id id)
{
    if (strs_has(setting, "none"))
        return LLM_OFF;
    if (strs_has(setting, llms[id].name))
        return LLM_NAMED;
    return strs_has(setting, "auto") ? LLM_IF_PERSONAL : LLM_OFF;
}
