#include "identity/provider.h"

#include "base/digest.h"
#include "os/env.h"
#include "os/proc.h"

#define KEY "ANTHROPIC_API_KEY"
#define SETUP_TOKEN "CLAUDE_CODE_OAUTH_TOKEN"
#define SERVICE "Claude Code-credentials"

static void list_locations(const char *folder, struct auth_locations *locations)
{
    struct pool *pool = &locations->pool;
    const char *moved = env_text(agent_table[AGENT_CLAUDE].folder_variable);
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = KEY, .only_if_named = true};
    *location++ = (struct auth_location){.variable = SETUP_TOKEN, .only_if_named = true};
    if (locations->has_keychain)
        *location++ = (struct auth_location){
            .service = *moved ? pool_fmt(pool, SERVICE "-%.8s", digest_text(moved).hex) : SERVICE,
            .account = *env_text("USER") ? env_text("USER") : env_user()};
    *location++ = (struct auth_location){
        .file = pool_fmt(pool, "%s/%s", folder, agent_table[AGENT_CLAUDE].auth_file),
        .is_fallback = true};
    /* Where a Console login leaves its key. */
    *location = (struct auth_location){
        .file = pool_fmt(pool, "%s/.claude.json", *moved ? folder : env_home()),
        .only_if_named = true};
}

static void pick_subscription(json_t *oauth, struct agent_auth *auth)
{
    static const char *const copied[] = {"subscriptionType", "rateLimitTier"};
    OWNED_STRS struct strs scopes = {0};
    json_to_strs(json_at(oauth, "scopes"), &scopes);
    if (!scopes.count) /* with none it counts as logged out */
        strs_add(&scopes, "user:inference");
    auth->content =
        json_pack("{s:s,s:o}", "accessToken", auth->token, "scopes", json_from_strs(&scopes));
    for (size_t i = 0; i < COUNT(copied); i++)
        if (*json_text_at(oauth, copied[i]))
            json_object_set(auth->content, copied[i], json_at(oauth, copied[i]));
    auth->expires_s = json_count_at(oauth, "expiresAt") / 1000;
    if (auth->expires_s)
        json_object_set(auth->content, "expiresAt", json_at(oauth, "expiresAt"));
    agent_auth_check_plan(auth, json_text_at(oauth, "subscriptionType"), "pro max");
}

static void pick(json_t *stored, struct agent_auth *auth)
{
    json_t *key = json_at(stored, json_at(stored, KEY) ? KEY : "primaryApiKey");
    json_t *oauth = json_at(stored, "claudeAiOauth");
    if (json_is_string(key)) {
        *auth = (struct agent_auth){
            .token = json_string_value(key), .is_key = true, .content = json_incref(key)};
        return;
    }
    auth->token = oauth ? json_text_at(oauth, "accessToken") : json_text_at(stored, SETUP_TOKEN);
    pick_subscription(oauth, auth);
}

const struct provider provider_claude = {
    .list_locations = list_locations,
    .pick = pick,
    .package = "@anthropic-ai/claude-code",
    .probe = ARGV("env", "CLAUDE_CODE_MAX_RETRIES=1", "claude", "-p", "Say OK.",
                  "--no-session-persistence", "--strict-mcp-config", "--tools", ""),
    .variables = KEY " " SETUP_TOKEN " ANTHROPIC_AUTH_TOKEN",
};
