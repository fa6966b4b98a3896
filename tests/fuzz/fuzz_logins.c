/* Whatever a credential file holds, no refresh token crosses; a .env file loses only the variable
 * that is asked for; and GitHub's word on a token is read within bounds. */
#include "fuzz.h"

#include "identity/agents.h"
#include "identity/identity.h"

#include <string.h>

static void mark_refresh_tokens(json_t *value, const char *mark)
{
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member) {
        if (str_eq(key, "refreshToken") || str_eq(key, "refresh_token"))
            json_string_set(member, mark);
        mark_refresh_tokens(member, mark);
    }
}

/* The mark is the input's digest, which the input cannot hold. */
static void check_picks(json_t *stored, const char *mark)
{
    mark_refresh_tokens(stored, mark);
    for (size_t i = 0; i < AGENT_COUNT; i++) {
        struct agent_auth auth = {.token = ""};
        OWNED_BUF struct buf content = {0};
        providers[i]->pick(stored, &auth);
        buf_add_json(&content, auth.content, JSON_COMPACT);
        must(!strstr(buf_str(&content), mark) && !str_eq(auth.token, mark));
        must(!*auth.token || content.len);
        json_decref(auth.content);
    }
}

static void check_dotenv(const char *text)
{
    OWNED_BUF struct buf value = {0};
    OWNED_BUF struct buf rest = {0};
    OWNED_BUF struct buf left = {0};
    OWNED_BUF struct buf again = {0};
    dotenv_split(text, "KEY", &value, &rest);
    dotenv_split(buf_str(&rest), "KEY", &left, &again);
    must(!strpbrk(buf_str(&value), " \t\r\n") && !left.len);
    must(str_eq(buf_str(&rest), buf_str(&again)));

    buf_free(&value);
    dotenv_split(text, "OTHER", &value, NULL);
    dotenv_split(buf_str(&rest), "OTHER", &left, NULL);
    must(str_eq(buf_str(&value), buf_str(&left)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    buf_add_bytes(&text, bytes, length);
    OWNED_JSON json_t *stored = json_from_buf(&text);
    if (json_is_object(stored))
        check_picks(stored, digest_buf(&text).hex);
    struct account account = account_from_json(stored);
    OWNED_JSON json_t *saved = account_to_json(&account);
    must(account_from_json(saved).id == account.id);
    check_dotenv(buf_str(&text));
    (void)github_parse_expiry(buf_str(&text));
    return 0;
}
