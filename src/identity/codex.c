#include "identity/provider.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"
#include "os/proc.h"

#include <sodium.h>
#include <string.h>

#define KEY "OPENAI_API_KEY"
#define OWN_KEY "CODEX_API_KEY"
#define AUTH_CLAIM "https://api.openai.com/auth"
#define BASE64URL sodium_base64_VARIANT_URLSAFE_NO_PADDING

static void list_locations(const char *folder, struct auth_locations *locations)
{
    struct pool *pool = &locations->pool;
    struct auth_location *location = locations->items;
    *location++ = (struct auth_location){.variable = OWN_KEY, .only_if_named = true};
    *location++ = (struct auth_location){
        .file = pool_fmt(pool, "%s/%s", folder, agent_table[AGENT_CODEX].auth_file)};
    if (locations->has_keychain) {
        struct err ignored;
        OWNED char *real = path_resolve(folder, NULL, &ignored);
        *location++ = (struct auth_location){
            .service = "Codex Auth",
            .account = pool_fmt(pool, "cli|%.16s", digest_text(real ? real : folder).hex),
            .is_fallback = true};
    }
    /* Last, since codex itself prefers a login to it. */
    *location = (struct auth_location){.variable = KEY, .only_if_named = true};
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

/* The real one is a credential too, and lists the user's organisations. Codex only reads it. */
static json_t *unsigned_id_token(json_t *auth_claim)
{
    static const char *const copied[] = {"chatgpt_plan_type", "chatgpt_account_id",
                                         "chatgpt_user_id", "chatgpt_account_is_fedramp"};
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT(copied); i++)
        json_object_set(kept, copied[i], json_at(auth_claim, copied[i]));
    OWNED_JSON json_t *claims = json_pack("{s:o}", AUTH_CLAIM, kept);
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, claims, JSON_COMPACT);
    size_t room = sodium_base64_encoded_len(text.len, BASE64URL);
    OWNED char *encoded = mem_alloc(room);
    sodium_bin2base64(encoded, room, (const unsigned char *)text.data, text.len, BASE64URL);
    return json_sprintf("eyJhbGciOiJub25lIn0.%s.unsigned", encoded);
}

/* In the usual mode, "chatgpt", a logout inside would revoke the access token that we share. */
static void pick_subscription(json_t *stored, struct agent_auth *auth)
{
    auth->token = json_text_at(stored, "tokens.access_token");
    OWNED_JSON json_t *access = claims_of(auth->token);
    OWNED_JSON json_t *id = claims_of(json_text_at(stored, "tokens.id_token"));
    json_t *auth_claim = json_object_get(id, AUTH_CLAIM);
    const char *refreshed = json_text_at(stored, "last_refresh");
    auth->expires_s = json_count_at(access, "exp");
    auth->content = json_pack(
        "{s:s,s:n,s:{s:o,s:s,s:s,s:s?},s:s}", "auth_mode", "chatgptAuthTokens", KEY, "tokens",
        "id_token", unsigned_id_token(auth_claim), "access_token", auth->token, "refresh_token", "",
        "account_id", json_string_value(json_at(stored, "tokens.account_id")), "last_refresh",
        *refreshed ? refreshed : clock_iso(0).text);
    agent_auth_check_plan(auth, json_text_at(auth_claim, "chatgpt_plan_type"),
                          "free go plus pro prolite promax");
}

static void pick(json_t *stored, struct agent_auth *auth)
{
    const char *key = json_text_at(stored, json_at(stored, OWN_KEY) ? OWN_KEY : KEY);
    if (json_at(stored, "tokens") && !str_eq(json_text_at(stored, "auth_mode"), "apikey"))
        pick_subscription(stored, auth);
    else
        *auth =
            (struct agent_auth){.token = key,
                                .is_key = true,
                                .content = json_pack("{s:s,s:s}", "auth_mode", "apikey", KEY, key)};
}

const struct provider provider_codex = {
    .list_locations = list_locations,
    .pick = pick,
    .package = "@openai/codex",
    .probe = ARGV("codex", "exec", "--skip-git-repo-check", "--ephemeral", "Say OK."),
    .variables = OWN_KEY " CODEX_ACCESS_TOKEN",
    .also_read = "OPENAI_API_KEY",
};
