#include "redact/names.h"

#include "redact/redact.h"

enum {
    LONGEST_USER = 64
};

const char *const NAME_STEMS[] = {"pass", "pwd",  "pswd", "_pw",  "secr", "toke",
                                  "key",  "auth", "cred", "cook", "_pat", "-pat",
                                  "jwt",  "mnem", "_psk", "salt", "pepp", NULL};

/* These count even when nothing marks where they begin, as in PGPASSWORD. */
static const char PASSWORD_ENDINGS[] =
    "password passwd passphrase passcode pswd secret sshpass dbpass sqlpass smtppass userpwd "
    "storepass keypass requirepass "
    "masterauth mnemonic";
static const char TOKEN_ENDINGS[] =
    "token apikey accesskey secretkey privatekey privkey authkey appkey masterkey accountkey "
    "presharedkey licensekey";

static const char SECRET_KEYS[] =
    "api access secret private priv auth app application master account encryption encrypt "
    "decryption crypto signing license licence subscription client consumer deploy admin service "
    "role write ingest integration routing hmac jwt aes shared session webhook unseal recovery "
    "activation authentication";
static const char PLAIN_KEYS[] =
    "public pub publishable cache gpg pgp apt host sort partition primary foreign unique hash row "
    "range index lookup object s3 idempotency project issue registry config meta hot map group "
    "site restore dedup ssh rsa dsa ecdsa eddsa ed sub recv trusted websocket file blob node";
static const char PLAIN_TOKENS[] =
    "page next continuation pagination sync cancel cancellation eos bos pad unk sep cls mask stop "
    "start end max min num per unexpected idempotency key";
static const char PLAIN_PASSES[] = "by first second last next one two multi single render compiler";
/* As in no_password or has_token. */
static const char SWITCHES[] = "no has is use need needs require requires ask prompt show skip";
/* These leave a name as secret as it was: GH_TOKEN_WORK. */
static const char VARIANTS[] = "prod production dev staging test live work personal old new base "
                               "b64 base64 hex value data ro rw confirmation";

static const char IDENTIFYING[] =
    "id ids uid uuid guid name names user username file path dir url uri arn ref hash digest sha "
    "checksum shasum integrity fingerprint commit rev revision version etag type cert certificate "
    "crt pub public tenant";

bool name_is_secret_key(struct text word)
{
    return text_in(word, SECRET_KEYS);
}

bool name_is_plain_key(struct text word)
{
    word.len = text_in(word, "s3") ? word.len : text_skip_back(word, word.len, is_digit, word.len);
    return text_in(word, PLAIN_KEYS) || text_ends_in(word, "pub public cache pgp gpg");
}

bool name_is_plain_token(struct text word)
{
    return text_in(word, PLAIN_TOKENS);
}

bool name_is_identifying(struct text word)
{
    return text_in(word, IDENTIFYING);
}

bool name_is_url_user(struct text text, size_t at)
{
    size_t start = text_skip_back(text, at, is_dotted, LONGEST_USER);
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_USER), at, is_dotted);
    return text_at(text, end) == ':' && text_has(text, start - strlen("://"), "://");
}

bool name_is_capitals(struct text name)
{
    return !text_any(name, is_lower);
}

struct text name_word_before(struct text name, size_t end)
{
    while (end && !is_alnum(name.bytes[end - 1]))
        end--;
    size_t digits = text_skip_back(name, end, is_digit, end);
    size_t start = text_skip_back(name, digits, is_lower, end);
    return text_slice(name, text_skip_back(name, start, is_upper, start < digits ? 1 : end), end);
}

static size_t start_of(struct text name, struct text word)
{
    return (size_t)(word.bytes - name.bytes);
}

static enum name_kind key_kind(struct text name, struct text before)
{
    if (text_in(before, SECRET_KEYS))
        return NAME_TOKEN;
    bool is_variable = before.len && name_is_capitals(name);
    return is_variable && !text_in(before, PLAIN_KEYS) ? NAME_AMBIGUOUS : NAME_PLAIN;
}

static enum name_kind kind_by_ending(struct text name)
{
    name.len = text_skip_back(name, name.len, is_digit, name.len);
    struct text last = name_word_before(name, name.len);
    struct text before = name_word_before(name, start_of(name, last));
    name.len = start_of(name, last) + last.len;
    if (text_in(last, "key"))
        return key_kind(name, before);
    if (text_in(last, "secret") && !before.len) /* in Kubernetes, the name of one */
        return NAME_TOKEN;
    if (text_ends_in(name, PASSWORD_ENDINGS))
        return text_in(before, SWITCHES) ? NAME_AMBIGUOUS : NAME_PASSWORD;
    if (text_ends_in(name, TOKEN_ENDINGS))
        return text_in(before, PLAIN_TOKENS) ? NAME_PLAIN : NAME_TOKEN;
    if (text_in(last, "pass pwd pw")) {
        if (!before.len)
            return text_in(last, "pwd") && name_is_capitals(name) ? NAME_PLAIN : NAME_AMBIGUOUS;
        return text_in(before, PLAIN_PASSES) || text_in(before, "old") ? NAME_PLAIN : NAME_PASSWORD;
    }
    if (text_in(last, "ident") && text_in(before, "auth")) /* Yarn's user:password */
        return NAME_PASSWORD;
    if (text_in(last, "authorization"))
        return NAME_AUTHORIZATION;
    if (text_in(last, "cookie cookies"))
        return NAME_COOKIE;
    if (text_in(last, "auth credential credentials creds secrets jwt psk salt pepper"))
        return NAME_AMBIGUOUS;
    return before.len && text_in(last, "pat") ? NAME_AMBIGUOUS : NAME_PLAIN;
}

enum name_kind name_kind(struct text name)
{
    enum name_kind kind = kind_by_ending(name);
    struct text last = name_word_before(name, name.len);
    if (kind != NAME_PLAIN || !text_in(last, VARIANTS))
        return kind;
    name.len = start_of(name, last);
    return kind_by_ending(name) == NAME_PLAIN ? NAME_PLAIN : NAME_AMBIGUOUS;
}

bool redact_name_is_secret(const char *name, size_t length)
{
    return length && name_kind((struct text){name, length}) != NAME_PLAIN;
}
