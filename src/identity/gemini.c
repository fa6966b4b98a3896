#include "identity/provider.h"

#include "os/proc.h"

#include <stdio.h>

#define KEY "GEMINI_API_KEY"

static void list_places(const char *folder, struct places *places)
{
    struct pool *pool = &places->pool;
    struct place *place = places->items;
    *place++ = (struct place){.variable = KEY, .only_if_named = true};
    *place++ = (struct place){
        .file = pool_fmt(pool, "%s/.env", folder), .variable = KEY, .only_if_named = true};
    *place++ = (struct place){.file = pool_fmt(pool, "%s/%s", folder, llms[LLM_GEMINI].login_file)};
    if (!places->has_keychain)
        return;
    *place++ = (struct place){
        .service = "gemini-cli-api-key", .account = "default-api-key", .only_if_named = true};
    *place = (struct place){
        .service = "gemini-cli-oauth", .account = "main-account", .only_if_named = true};
}

static void pick(json_t *stored, struct login *login)
{
    json_t *item = json_at(stored, "token"); /* the keychain's form */
    login->is_key = json_at(stored, KEY) || str_eq(json_text_at(item, "tokenType"), "ApiKey");
    login->token = item ? json_text_at(item, "accessToken")
                        : json_text_at(stored, login->is_key ? KEY : "access_token");
    if (login->is_key) {
        login->content = json_string(login->token);
        return;
    }
    json_int_t expires_ms =
        item ? json_count_at(item, "expiresAt") : json_count_at(stored, "expiry_date");
    login->expires_s = expires_ms / 1000;
    login->content =
        json_pack("{s:s,s:s,s:o*}", "access_token", login->token, "token_type", "Bearer",
                  "expiry_date", expires_ms ? json_integer(expires_ms) : NULL);
    (void)snprintf(login->doubt, sizeof login->doubt,
                   "a Google sign-in opens all of that account's Google Cloud");
}

const struct provider provider_gemini = {
    .list_places = list_places,
    .pick = pick,
    .package = "@google/gemini-cli",
    .probe = ARGV("gemini", "--debug", "-p", "Say OK."),
    .variables = KEY " GOOGLE_API_KEY",
};
