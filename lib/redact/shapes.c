/* Tokens that are known by their prefix, wherever they stand. */
#include "redact/scan.h"
#include "redact/vendors.h"

enum {
    /* A body that reads this well is an identifier, as in npm_config_cache or sk-learn-tutorial. */
    IDENTIFIER = 60,
    IDENTIFIER_IF_SHORT = 80,
    SHORT_BODY = 24,
    LONGEST_LEAD = 128,
    BOT_NUMBER = 6, /* digits, at the least */
};

static bool is_upper_or_digit(char c)
{
    return is_upper(c) || is_digit(c);
}

static bool is_any_base64(char c)
{
    return is_base64(c) || is_dotted(c);
}

static bool is_marked_token(char c)
{
    return is_dotted(c) || c == '~';
}

static bool is_path(char c)
{
    return is_dotted(c) || c == '/' || c == '@' || c == '$' || c == ':';
}

static bool is_dot(char c)
{
    return c == '.';
}

/* What the shortest body consists of, and what the token may go on with. */
static const struct {
    bool (*start)(char);
    bool (*rest)(char);
} ALPHABETS[] = {
    [BODY_HEX] = {is_hex, is_word},          [BODY_UPPER] = {is_upper_or_digit, is_alnum},
    [BODY_ALNUM] = {is_alnum, is_base64url}, [BODY_URL] = {is_base64url, is_base64url},
    [BODY_DOTTED] = {is_dotted, is_dotted},  [BODY_BASE64] = {is_any_base64, is_any_base64},
    [BODY_JWT] = {is_dotted, is_dotted},     [BODY_AROUND] = {is_marked_token, is_marked_token},
    [BODY_PATH] = {is_path, is_path},
};

static bool starts_token(const struct scan *scan, const struct shape *shape, size_t at)
{
    if (shape->body == BODY_AROUND || shape->prefix[0] == '!')
        return true;
    if (shape->prefix[0] == ':')
        return at - text_skip_back(scan->text, at, is_digit, BOT_NUMBER) == BOT_NUMBER;
    return scan_word_starts(scan, at);
}

/* A short prefix turns up by chance: in cache-key-<digest>, or after a "/" or "+" of any base64. */
static bool is_chance(struct text text, const struct shape *shape, struct span token)
{
    size_t length = strlen(shape->prefix);
    bool is_joined =
        is_one_of(text_at(text, token.start - 1), "-_") && is_alnum(text_at(text, token.start - 2));

    if (is_joined && (length == 3 || shape->body == BODY_HEX))
        return !text_has(text, token.start, "eyJ");
    if (length > 4 || !text_all((struct text){shape->prefix, length}, is_alnum))
        return false;
    size_t lead = token.start - text_skip_back(text, token.start, is_base64, SHORT_BODY);
    bool deep_inside = lead == SHORT_BODY && text_at(text, token.start - 1) != '=' &&
                       !text_is_wordy(text_slice(text, token.start - lead, token.start));
    return shape->body != BODY_UPPER && (deep_inside || text_at(text, token.end) == '+');
}

static bool is_identifier(const struct shape *shape, struct text body)
{
    bool unmistakable =
        strlen(shape->prefix) > 3 && shape->shortest >= 20 && text_all(body, is_alnum);
    if (unmistakable || shape->body == BODY_PATH)
        return false;
    return text_wordiness(body) >= (body.len < SHORT_BODY ? IDENTIFIER_IF_SHORT : IDENTIFIER);
}

static size_t token_start(struct text text, size_t mark)
{
    size_t start = text_skip_back(text, mark, is_marked_token, LONGEST_LEAD);
    return start < mark && text_at(text, start - 1) == '\\' ? start + 1 : start;
}

static size_t shape_rule(struct scan *scan, size_t at, const void *row)
{
    const struct shape *shape = row;
    struct text text = scan->text;
    if (!text_has(text, at, shape->prefix) || !starts_token(scan, shape, at))
        return at;
    size_t body = shape->body == BODY_AROUND ? token_start(text, at) : at + strlen(shape->prefix);
    size_t least = body + shape->shortest;
    size_t end = text_skip(text_slice(text, 0, least), body, ALPHABETS[shape->body].start);
    if (end < least)
        return at;
    end = text_skip(text, end > at ? end : at, ALPHABETS[shape->body].rest);
    struct span token = {at, text_skip_back(text, end, is_dot, end - least)};
    struct text rest = text_slice(text, body, token.end);
    if (shape->body == BODY_JWT && !text_any(rest, is_dot))
        return end;
    if (is_identifier(shape, rest) || is_chance(text, shape, token))
        return end;
    if (shape->body == BODY_AROUND || shape->body == BODY_PATH)
        token.start = body;
    else if (shape->prefix[0] == ':')
        token.start++;
    scan_hide(scan, token);
    return end;
}

void shapes_register(struct scan *scan)
{
    for (size_t i = 0; i < VENDOR_SHAPE_COUNT; i++)
        scan_register(scan, VENDOR_SHAPES[i].prefix, shape_rule, &VENDOR_SHAPES[i]);
}
