#include "policy/policy.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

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

#define ANTHROPIC "api.anthropic.com"
#define CHATGPT "chatgpt.com"
#define OPENAI "api.openai.com"
#define GEMINI "generativelanguage.googleapis.com"
#define CODE_ASSIST "cloudcode-pa.googleapis.com"
#define PATH_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/_-.:"

struct route {
    const char *host;
    const char *method; /* NULL for any */
    const char *path;   /* a glob in which * also spans slashes */
    const char *permit; /* NULL for what inference needs */
};

/* The first row that fits decides. */
static const struct route routes[] = {
    {ANTHROPIC, NULL, "/v1/messages", NULL},
    {ANTHROPIC, NULL, "/v1/messages/count_tokens", NULL},
    {ANTHROPIC, NULL, "/v1/messages/evaluate_safeguards", NULL},
    {ANTHROPIC, NULL, "/v1/messages/threads*", NULL},
    {ANTHROPIC, "GET", "/v1/models*", NULL},
    /* The plan, its models and limits, and what an organisation forbids. */
    {ANTHROPIC, "GET", "/api/oauth/profile", NULL},
    {ANTHROPIC, "GET", "/api/oauth/usage", NULL},
    {ANTHROPIC, "GET", "/api/claude_cli_profile", NULL},
    {ANTHROPIC, "GET", "/api/claude_cli/bootstrap", NULL},
    {ANTHROPIC, "GET", "/api/claude_code_penguin_mode", NULL},
    {ANTHROPIC, "GET", "/api/claude_code/policy_limits", NULL},
    {ANTHROPIC, "GET", "/api/claude_code/settings", NULL},
    {ANTHROPIC, NULL, "/v1/mcp_servers*", AGENT_PERMIT_CONNECTORS},
    {ANTHROPIC, NULL, "/v1/mcp/*", AGENT_PERMIT_CONNECTORS},
    {ANTHROPIC, NULL, "/v1/code/mcp*", AGENT_PERMIT_CONNECTORS},
    {AGENT_CONNECTORS_HOST, NULL, "/*", AGENT_PERMIT_CONNECTORS},
    {ANTHROPIC, NULL, "/v1/code/sessions*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/code/*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/sessions*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/session_ingress/*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/environment*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/files*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, NULL, "/v1/ultrareview/*", AGENT_PERMIT_CLOUD},
    {ANTHROPIC, "GET", "/api/oauth/organizations/*", AGENT_PERMIT_CLOUD},

    {CHATGPT, NULL, "/backend-api/codex/responses", NULL},
    {CHATGPT, NULL, "/backend-api/codex/responses/*", NULL},
    {CHATGPT, "GET", "/backend-api/codex/models", NULL},
    {CHATGPT, "GET", "/backend-api/wham/accounts/check", NULL},
    {CHATGPT, "GET", "/backend-api/wham/usage", NULL},
    {CHATGPT, "GET", "/backend-api/wham/config/*", NULL},
    {CHATGPT, NULL, "/backend-api/ps/mcp", AGENT_PERMIT_CONNECTORS},
    {CHATGPT, NULL, "/backend-api/ps/*", AGENT_PERMIT_CONNECTORS},
    {CHATGPT, NULL, "/backend-api/connectors/*", AGENT_PERMIT_CONNECTORS},
    {CHATGPT, NULL, "/backend-api/wham/apps*", AGENT_PERMIT_CONNECTORS},
    {CHATGPT, NULL, "/backend-api/wham/tasks*", AGENT_PERMIT_CLOUD},
    {CHATGPT, NULL, "/backend-api/wham/environments*", AGENT_PERMIT_CLOUD},
    {CHATGPT, NULL, "/backend-api/wham/remote/*", AGENT_PERMIT_CLOUD},
    {OPENAI, NULL, "/v1/responses", NULL},
    {OPENAI, NULL, "/v1/responses/*", NULL},
    {OPENAI, NULL, "/v1/chat/completions", NULL},
    {OPENAI, "GET", "/v1/models*", NULL},

    {GEMINI, NULL, "/v1*/models/*:generateContent", NULL},
    {GEMINI, NULL, "/v1*/models/*:streamGenerateContent", NULL},
    {GEMINI, NULL, "/v1*/models/*:countTokens", NULL},
    {GEMINI, NULL, "/v1*/models/*:batchEmbedContents", NULL},
    {GEMINI, "GET", "/v1beta/models*", NULL},
    {CODE_ASSIST, NULL, "/v1internal:generateContent", NULL},
    {CODE_ASSIST, NULL, "/v1internal:streamGenerateContent", NULL},
    {CODE_ASSIST, NULL, "/v1internal:countTokens", NULL},
    {CODE_ASSIST, NULL, "/v1internal:loadCodeAssist", NULL},
    {CODE_ASSIST, NULL, "/v1internal:onboardUser", NULL},
    {CODE_ASSIST, "GET", "/v1internal/operations/*", NULL}, /* waits for onboardUser */
    {CODE_ASSIST, NULL, "/v1internal:retrieveUserQuota", NULL},
    {CODE_ASSIST, NULL, "/v1internal:listExperiments", NULL},
    {CODE_ASSIST, NULL, "/v1internal:fetchAdminControls", NULL},
    {"oauth2.googleapis.com", NULL, "/tokeninfo", NULL},
    {"www.googleapis.com", "GET", "/oauth2/v2/userinfo", NULL},
};

bool agent_check_permit(char *item, struct err *err)
{
    str_lower(item);
    if (str_eq(item, AGENT_PERMIT_CONNECTORS) || str_eq(item, AGENT_PERMIT_CLOUD))
        return true;
    err_usage(err, "there is no permit \"%.120s\"", item);
    return err_hint(err, "Give " AGENT_PERMIT_CONNECTORS ", " AGENT_PERMIT_CLOUD " or both.");
}

/* With an escape, a dot segment or a parameter, the server might read another path than we do. */
static bool is_plain(const char *path)
{
    return !path[strspn(path, PATH_CHARACTERS)] && !strstr(path, "/.") && !strstr(path, "//");
}

static const struct route *find_route(const char *host, const char *method, const char *path)
{
    if (!is_plain(path))
        return NULL;
    for (const struct route *route = routes; route < routes + COUNT(routes); route++)
        if (str_eq(route->host, host) && (!route->method || str_eq(route->method, method)) &&
            fnmatch(route->path, path, 0) == 0)
            return route;
    return NULL;
}

bool agent_route_allowed(const char *host, const char *method, const char *target,
                         const struct strs *permits, struct buf *why)
{
    OWNED char *path = str_ndup(target, strcspn(target, "?"));
    const struct route *route = find_route(host, method, path);
    if (route && (!route->permit || strs_has(permits, route->permit)))
        return true;
    if (route)
        buf_addf(why,
                 "The agent's login may not be used for this. To allow it, run `sandbox config add "
                 "SANDBOX_LLM_PERMIT %s` on the host.",
                 route->permit);
    else
        buf_addf(why,
                 "The agent's login is only for inference on %s. For anything else, run `sandbox "
                 "config add SANDBOX_MASK VARIABLE@HOST` on the host.",
                 host);
    return false;
}

void agent_refused_urls(const char *host, const struct strs *permits, struct strs *urls)
{
    OWNED_STRS struct strs covered = {0};
    strs_addf(urls, "https://%s/sandbox-verify", host);
    for (const struct route *route = routes; route < routes + COUNT(routes); route++) {
        if (!route->permit || !str_eq(route->host, host) || strs_has(permits, route->permit) ||
            strs_has(&covered, route->permit))
            continue;
        strs_add(&covered, route->permit);
        strs_addf(urls, "https://%s%.*s", host, (int)strcspn(route->path, "*"), route->path);
    }
}
