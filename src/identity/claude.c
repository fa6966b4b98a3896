#include "identity/provider.h"

#include "base/digest.h"
#include "os/env.h"
#include "os/proc.h"

#define KEY "ANTHROPIC_API_KEY"
#define SETUP_TOKEN "CLAUDE_CODE_OAUTH_TOKEN"
#define SERVICE "Claude Code-credentials"

static void list_places(const char *folder, struct places *places)
{
    struct pool *pool = &places->pool;
    const char *moved = env_text(llms[LLM_CLAUDE].moved_by);
    struct place *place = places->items;
    *place++ = (struct place){.variable = KEY, .only_if_named = true};
    *place++ = (struct place){.variable = SETUP_TOKEN, .only_if_named = true};
    if (places->has_keychain)
        *place++ = (struct place){
            .service = *moved ? pool_fmt(pool, SERVICE "-%.8s", digest_text(moved).hex) : SERVICE,
            .account = *env_text("USER") ? env_text("USER") : env_user()};
    *place++ = (struct place){.file = pool_fmt(pool, "%s/%s", folder, llms[LLM_CLAUDE].login_file),
                              .is_fallback = true};
    /* Where a Console login leaves its key. */
    *place = (struct place){.file = pool_fmt(pool, "%s/.claude.json", *moved ? folder : env_home()),
                            .only_if_named = true};
}

static void pick_subscription(json_t *oauth, struct login *login)
{
    static const char *const copied[] = {"subscriptionType", "rateLimitTier"};
    OWNED_STRS struct strs scopes = {0};
    json_to_strs(json_at(oauth, "scopes"), &scopes);
    if (!scopes.count) /* with none it counts as logged out */
        strs_add(&scopes, "user:inference");
    login->content =
        json_pack("{s:s,s:o}", "accessToken", login->token, "scopes", json_from_strs(&scopes));
    for (size_t i = 0; i < COUNT(copied); i++)
        if (*json_text_at(oauth, copied[i]))
            json_object_set(login->content, copied[i], json_at(oauth, copied[i]));
    login->expires_s = json_count_at(oauth, "expiresAt") / 1000;
    if (login->expires_s)
        json_object_set(login->content, "expiresAt", json_at(oauth, "expiresAt"));
    login_judge_plan(login, json_text_at(oauth, "subscriptionType"), "pro max");
}

static void pick(json_t *stored, struct login *login)
{
    json_t *key = json_at(stored, json_at(stored, KEY) ? KEY : "primaryApiKey");
    json_t *oauth = json_at(stored, "claudeAiOauth");
    if (json_is_string(key)) {
        *login = (struct login){
            .token = json_string_value(key), .is_key = true, .content = json_incref(key)};
        return;
    }
    login->token = oauth ? json_text_at(oauth, "accessToken") : json_text_at(stored, SETUP_TOKEN);
    pick_subscription(oauth, login);
}

const struct provider provider_claude = {
    .list_places = list_places,
    .pick = pick,
    .package = "@anthropic-ai/claude-code",
    .probe = ARGV("env", "CLAUDE_CODE_MAX_RETRIES=1", "claude", "-p", "Say OK.",
                  "--no-session-persistence", "--strict-mcp-config", "--tools", ""),
    .variables = KEY " " SETUP_TOKEN " ANTHROPIC_AUTH_TOKEN",
};
