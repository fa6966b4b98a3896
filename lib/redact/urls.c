/* Credentials in addresses, and those that follow a fixed phrase. */
#include "base/mem.h"
#include "redact/names.h"
#include "redact/values.h"

enum {
    LONGEST_USER = 256,
    TOKEN_AS_USER = 20,
    LONGEST_SCHEME = 16,
    LONGEST_LEAD = 32,
};

static bool is_url(char c)
{
    return is_visible(c) && c != '"' && c != '\\';
}

static bool is_user(char c)
{
    return is_dotted(c) || c == '%' || c == '+' || c == '@' || c == '$' || c == '{' || c == '}';
}

static bool is_host_or_user(char c)
{
    return is_url(c) && c != '/' && c != '?' && c != '\'' && c != ',';
}

static void hide_part(struct scan *scan, size_t start, size_t end, enum confidence confidence)
{
    (void)value_hide(scan, (struct value){.span = {start, end}, .quoted = true}, confidence);
}

/* Hides the password after the colon. People leave "/" and "@" in it unescaped. */
static size_t hide_password(struct scan *scan, size_t colon)
{
    struct text text = scan->text;
    size_t port = text_skip(text, colon + 1, is_digit);
    if (port > colon + 1 && port <= colon + 6 && is_one_of(text_at(text, port), "/?,'"))
        return colon;
    size_t sign = colon;
    while (is_url(text_at(text, sign)) && text.bytes[sign] != '@' && !text_has(text, sign, "://"))
        sign++;
    if (text_at(text, sign) != '@' || text_has(text, sign, "@sha256:"))
        return sign;
    for (size_t at = sign + 1; is_host_or_user(text_at(text, at)); at++)
        if (text.bytes[at] == '@')
            sign = at;
    hide_part(scan, colon + 1, sign, CONFIDENCE_SURE);
    return sign;
}

/* Whether the address is the value of a name such as WEBHOOK_URL or TOKEN. */
static bool is_secret_address(struct text text, size_t at)
{
    size_t scheme = text_skip_back(text, at, is_lower, LONGEST_SCHEME);
    struct text before =
        text_slice(text, scheme > LONGEST_LEAD ? scheme - LONGEST_LEAD : 0, scheme);
    struct text word = name_word_before(before, before.len);
    size_t start = (size_t)(word.bytes - before.bytes);
    struct text link = text_slice(before, start, before.len);
    if (text_find(link, 0, "=") == link.len && text_find(link, 0, ":") == link.len)
        return false;
    if (text_in(word, "url uri"))
        return text_in(name_word_before(before, start), "webhook hook rpc");
    return text_in(word, "webhook token secret");
}

static bool is_segment(char c)
{
    return is_dotted(c) || c == '=' || c == '%';
}

static void hide_random_segments(struct scan *scan, size_t at)
{
    struct text text = text_slice(scan->text, 0, at + SCAN_BEHIND);
    at = text_skip(text, at, is_host_or_user);
    while (is_one_of(text_at(text, at), "/?&")) {
        size_t start = at + 1;
        at = text_skip(text, start, is_segment);
        if (value_is_random(text_slice(text, start, at), false))
            hide_part(scan, start, at, CONFIDENCE_RANDOM);
    }
}

static size_t url_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    struct text text = scan->text;
    if (!text_has(text, at, "://"))
        return at;
    size_t user = at + 3;
    size_t end = text_has(text, user, REDACTED)
                     ? user + strlen(REDACTED)
                     : text_skip(text_slice(text, 0, user + LONGEST_USER), user, is_user);
    size_t sign = text_find(text_slice(text, 0, end), user, "@");
    bool has_colon = text_at(text, end) == ':';
    size_t read = has_colon ? hide_password(scan, end) : end;
    /* A token may stand for the user, with no password or a fixed one. */
    bool token_may_lead =
        sign < end || text_has(text, end, ":@") || text_has(text, end, ":x-oauth-basic@");
    if (has_colon && text_at(text, read) == '@')
        token_may_lead = token_may_lead || value_is_random(text_slice(text, user, sign), false);
    if (token_may_lead && sign - user >= TOKEN_AS_USER)
        hide_part(scan, user, sign, CONFIDENCE_FAINT);
    if (is_secret_address(text, at))
        hide_random_segments(scan, read);
    return read;
}

/* user:password@tcp(host)/database, as Go's MySQL driver has it. */
static size_t dsn_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    if (!text_has(scan->text, at, "@tcp("))
        return at;
    size_t start = text_skip_back(scan->text, at, is_url, VALUE_SAMPLE);
    size_t colon = text_find(text_slice(scan->text, 0, at), start, ":");
    if (colon < at && !text_has(scan->text, colon, "://"))
        hide_part(scan, colon + 1, at, CONFIDENCE_SURE);
    return at;
}

static const struct phrase {
    char text[24];
    enum confidence confidence;
} PHRASES[] = {
    {"bearer ", CONFIDENCE_FAINT},
    {"identified by ", CONFIDENCE_STRONG},
    {"--with-token <<< ", CONFIDENCE_SURE},
    {"--password-stdin <<< ", CONFIDENCE_SURE},
    {"?sig=", CONFIDENCE_FAINT},
    {"&sig=", CONFIDENCE_FAINT},
    {"&signature=", CONFIDENCE_FAINT},
    {"x-amz-signature=", CONFIDENCE_FAINT},
    {"x-goog-signature=", CONFIDENCE_FAINT},
    {"-passin pass:", CONFIDENCE_SURE},
    {"-passout pass:", CONFIDENCE_SURE},
    {"-pass pass:", CONFIDENCE_SURE},
    {"convertto-securestring ", CONFIDENCE_STRONG},
    {"_gitlab_session=", CONFIDENCE_FAINT},
};

static size_t phrase_rule(struct scan *scan, size_t at, const void *row)
{
    const struct phrase *phrase = row;
    if (!text_has_folded(scan->text, at, phrase->text))
        return at;
    struct value value = value_read(scan->text, at + strlen(phrase->text));
    bool is_prose = phrase->confidence == CONFIDENCE_STRONG && !value.quoted;
    return is_prose ? at : value_hide(scan, value, phrase->confidence);
}

void urls_register(struct scan *scan)
{
    scan_register(scan, "://", url_rule, NULL);
    scan_register(scan, "@tcp", dsn_rule, NULL);
    for (size_t i = 0; i < COUNT(PHRASES); i++)
        scan_register(scan, PHRASES[i].text, phrase_rule, &PHRASES[i]);
}
