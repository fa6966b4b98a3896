#include "identity/provider.h"

#include "os/proc.h"

#include <stdio.h>

#define KEY "GEMINI_API_KEY"

static void list_locations(const char *folder, struct auth_locations *locations)
{
    struct pool *pool = &locations->pool;
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = pool_fmt(pool, "%s/.env", folder), .variable = KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = pool_fmt(pool, "%s/%s", folder, agent_table[AGENT_GEMINI].auth_file)};
    if (!locations->has_keychain)
        return;
    *location++ = (struct auth_location){
        .service = "gemini-cli-api-key", .account = "default-api-key", .only_if_named = true};
    *location = (struct auth_location){
        .service = "gemini-cli-oauth", .account = "main-account", .only_if_named = true};
}

static void pick(json_t *stored, struct agent_auth *auth)
{
    json_t *item = json_at(stored, "token"); /* the keychain's form */
    auth->is_key = json_at(stored, KEY) || str_eq(json_text_at(item, "tokenType"), "ApiKey");
    auth->token = item ? json_text_at(item, "accessToken")
                       : json_text_at(stored, auth->is_key ? KEY : "access_token");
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

const struct provider provider_gemini = {
    .list_locations = list_locations,
    .pick = pick,
    .package = "@google/gemini-cli",
    .probe = ARGV("gemini", "--debug", "-p", "Say OK."),
    .variables = KEY " GOOGLE_API_KEY",
};
