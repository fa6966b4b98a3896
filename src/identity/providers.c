/* Where each agent's CLI keeps its login, and which part of it may go into the sandbox. */
#include "identity/agents.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

/* Plans are allowed by name, since vendors keep adding ones for companies. */
static void check_plan(struct agent_auth *auth, const char *plan, const char *personal_plans)
{
    OWNED_STRS struct strs personal = {0};
    strs_split(&personal, personal_plans, " ");
    if (!strs_has(&personal, plan))
        (void)snprintf(auth->work_reason, sizeof auth->work_reason, "its plan is %.32s",
                       *plan ? plan : "unknown");
}

/* Claude Code */

#define CLAUDE_KEY "ANTHROPIC_API_KEY"
#define CLAUDE_SETUP_TOKEN "CLAUDE_CODE_OAUTH_TOKEN"
#define CLAUDE_SERVICE "Claude Code-credentials"

static void claude_list_locations(const char *folder, struct auth_locations *locations)
{
    struct arena *arena = &locations->arena;
    const char *moved = env_text(agent_table[AGENT_CLAUDE].folder_variable);
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = CLAUDE_KEY, .only_if_named = true};
    *location++ = (struct auth_location){.variable = CLAUDE_SETUP_TOKEN, .only_if_named = true};
    if (locations->has_keychain)
        *location++ = (struct auth_location){
            .service = *moved ? arena_fmt(arena, CLAUDE_SERVICE "-%.8s", digest_text(moved).hex)
                              : CLAUDE_SERVICE,
            .account = *env_text("USER") ? env_text("USER") : env_user()};
    *location++ = (struct auth_location){
        .file = arena_fmt(arena, "%s/%s", folder, agent_table[AGENT_CLAUDE].auth_file),
        .is_fallback = true};
    /* Where a Console login leaves its key. */
    *location = (struct auth_location){
        .file = arena_fmt(arena, "%s/.claude.json", *moved ? folder : env_home()),
        .only_if_named = true};
}

static void claude_pick_subscription(json_t *oauth, struct agent_auth *auth)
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
    check_plan(auth, json_text_at(oauth, "subscriptionType"), "pro max");
}

static void claude_pick(json_t *stored, struct agent_auth *auth)
{
    json_t *key = json_at(stored, json_at(stored, CLAUDE_KEY) ? CLAUDE_KEY : "primaryApiKey");
    json_t *oauth = json_at(stored, "claudeAiOauth");
    if (json_is_string(key)) {
        *auth = (struct agent_auth){
            .token = json_string_value(key), .is_key = true, .content = json_incref(key)};
        return;
    }
    auth->token =
        oauth ? json_text_at(oauth, "accessToken") : json_text_at(stored, CLAUDE_SETUP_TOKEN);
    claude_pick_subscription(oauth, auth);
}

static const struct provider provider_claude = {
    .list_locations = claude_list_locations,
    .pick = claude_pick,
    .package = "@anthropic-ai/claude-code",
    .probe = ARGV("env", "CLAUDE_CODE_MAX_RETRIES=1", "claude", "-p", "Say OK.",
                  "--no-session-persistence", "--strict-mcp-config", "--tools", ""),
    .variables = CLAUDE_KEY " " CLAUDE_SETUP_TOKEN " ANTHROPIC_AUTH_TOKEN",
};

/* Codex */

#define CODEX_KEY "OPENAI_API_KEY"
#define CODEX_OWN_KEY "CODEX_API_KEY"
#define CODEX_AUTH_CLAIM "https://api.openai.com/auth"
#define BASE64URL sodium_base64_VARIANT_URLSAFE_NO_PADDING

static void codex_list_locations(const char *folder, struct auth_locations *locations)
{
    struct arena *arena = &locations->arena;
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = CODEX_OWN_KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = arena_fmt(arena, "%s/%s", folder, agent_table[AGENT_CODEX].auth_file)};
    if (locations->has_keychain) {
        OWNED char *real = path_resolve(folder, NULL, ERR_IGNORED);
        *location++ = (struct auth_location){
            .service = "Codex Auth",
            .account = arena_fmt(arena, "cli|%.16s", digest_text(real ? real : folder).hex),
            .is_fallback = true};
    }
    /* Last, since codex itself prefers a login to it. */
    *location = (struct auth_location){.variable = CODEX_KEY, .only_if_named = true};
}

static json_t *claims_of(const char *jwt)
{
    const char *dot = strchr(jwt, '.');
    if (!dot)
        return NULL;
    size_t room = strcspn(dot + 1, ".="), length = 0;
    OWNED unsigned char *bytes = mem_alloc(room);
    json_t *claims = sodium_base642bin(bytes, room, dot + 1, room, NULL, &length, NULL, BASE64URL)
                         ? NULL
                         : json_loadb((const char *)bytes, length, 0, NULL);
    mem_wipe(bytes, room);
    return claims;
}

/* The real id token is a credential too, and lists the user's organisations. Codex only reads it.
 */
static json_t *unsigned_id_token(json_t *auth_claim)
{
    static const char *const copied[] = {"chatgpt_plan_type", "chatgpt_account_id",
                                         "chatgpt_user_id", "chatgpt_account_is_fedramp"};
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT(copied); i++)
        json_object_set(kept, copied[i], json_at(auth_claim, copied[i]));
    OWNED_JSON json_t *claims = json_pack("{s:o}", CODEX_AUTH_CLAIM, kept);
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, claims, JSON_COMPACT);
    size_t room = sodium_base64_encoded_len(text.len, BASE64URL);
    OWNED char *encoded = mem_alloc(room);
    sodium_bin2base64(encoded, room, (const unsigned char *)text.data, text.len, BASE64URL);
    return json_sprintf("eyJhbGciOiJub25lIn0.%s.unsigned", encoded);
}

/* In the usual mode, "chatgpt", a logout inside would revoke the access token that we share. */
static void codex_pick_subscription(json_t *stored, struct agent_auth *auth)
{
    auth->token = json_text_at(stored, "tokens.access_token");
    OWNED_JSON json_t *access = claims_of(auth->token);
    OWNED_JSON json_t *id = claims_of(json_text_at(stored, "tokens.id_token"));
    json_t *auth_claim = json_object_get(id, CODEX_AUTH_CLAIM);
    const char *refreshed = json_text_at(stored, "last_refresh");
    auth->expires_s = json_count_at(access, "exp");
    auth->content = json_pack(
        "{s:s,s:n,s:{s:o,s:s,s:s,s:s?},s:s}", "auth_mode", "chatgptAuthTokens", CODEX_KEY, "tokens",
        "id_token", unsigned_id_token(auth_claim), "access_token", auth->token, "refresh_token", "",
        "account_id", json_string_value(json_at(stored, "tokens.account_id")), "last_refresh",
        *refreshed ? refreshed : clock_iso(0).text);
    check_plan(auth, json_text_at(auth_claim, "chatgpt_plan_type"),
               "free go plus pro prolite promax");
}

static void codex_pick(json_t *stored, struct agent_auth *auth)
{
    const char *key =
        json_text_at(stored, json_at(stored, CODEX_OWN_KEY) ? CODEX_OWN_KEY : CODEX_KEY);
    if (json_at(stored, "tokens") && !str_eq(json_text_at(stored, "auth_mode"), "apikey"))
        codex_pick_subscription(stored, auth);
    else
        *auth = (struct agent_auth){
            .token = key,
            .is_key = true,
            .content = json_pack("{s:s,s:s}", "auth_mode", "apikey", CODEX_KEY, key)};
}

static const struct provider provider_codex = {
    .list_locations = codex_list_locations,
    .pick = codex_pick,
    .package = "@openai/codex",
    .probe = ARGV("codex", "exec", "--skip-git-repo-check", "--ephemeral", "Say OK."),
    .variables = CODEX_OWN_KEY " CODEX_ACCESS_TOKEN",
    .also_read = "OPENAI_API_KEY",
};

/* Gemini CLI */

#define GEMINI_KEY "GEMINI_API_KEY"

static void gemini_list_locations(const char *folder, struct auth_locations *locations)
{
    struct arena *arena = &locations->arena;
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = GEMINI_KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = arena_fmt(arena, "%s/.env", folder), .variable = GEMINI_KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = arena_fmt(arena, "%s/%s", folder, agent_table[AGENT_GEMINI].auth_file)};
    if (!locations->has_keychain)
        return;
    *location++ = (struct auth_location){
        .service = "gemini-cli-api-key", .account = "default-api-key", .only_if_named = true};
    *location = (struct auth_location){
        .service = "gemini-cli-oauth", .account = "main-account", .only_if_named = true};
}

static void gemini_pick(json_t *stored, struct agent_auth *auth)
{
    json_t *item = json_at(stored, "token"); /* the keychain's form */
    auth->is_key = json_at(stored, GEMINI_KEY) || str_eq(json_text_at(item, "tokenType"), "ApiKey");
    auth->token = item ? json_text_at(item, "accessToken")
                       : json_text_at(stored, auth->is_key ? GEMINI_KEY : "access_token");
    if (auth->is_key) {
        auth->content = json_string(auth->token);
        return;
    }
    json_int_t expires_ms =
        item ? json_count_at(item, "expiresAt") : json_count_at(stored, "expiry_date");
    auth->expires_s = expires_ms / 1000;
    auth->content = json_pack("{s:s,s:s,s:o*}", "access_token", auth->token, "token_type", "Bearer",
                              "expiry_date", expires_ms ? json_integer(expires_ms) : NULL);
    (void)snprintf(auth->work_reason, sizeof auth->work_reason,
                   "a Google sign-in opens all of that account's Google Cloud");
}

static const struct provider provider_gemini = {
    .list_locations = gemini_list_locations,
    .pick = gemini_pick,
    .package = "@google/gemini-cli",
    .probe = ARGV("gemini", "--debug", "-p", "Say OK."),
    .variables = GEMINI_KEY " GOOGLE_API_KEY",
};

#define ROW(id, name) [id] = &provider_##name,
const struct provider *const providers[AGENT_COUNT] = {AGENTS(ROW)};
