/* Values that are known by the name before them. */
#include "redact/blocks.h"
#include "redact/headers.h"
#include "redact/names.h"
#include "redact/values.h"

enum {
    LONGEST_NAME = 64,
    LONGEST_GAP = 64,
    SHORTEST_SPACED = 6,
    LONG_WORD = 14
};

/* What stands between a name and its value. */
enum separator {
    SEPARATOR_NONE,
    SEPARATOR_EQUALS, /* NAME=v */
    SEPARATOR_FIELD,  /* name: v, name = v, "name" => v, <name>v */
    SEPARATOR_COMMA,  /* "name", "v" */
    SEPARATOR_SPACE,  /* --name v */
};

struct assignment {
    struct span name;
    enum separator separator;
    size_t value;
};

static size_t skip_blanks(struct text text, size_t at)
{
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_GAP), at, is_blank);
    return text_has(text, end, "\\t") ? end + 2 : end;
}

/* As in {"name": "TOKEN", "value": "v"} and <add key="Password" value="v"/>. */
static size_t skip_value_label(struct text text, size_t at)
{
    size_t label = text_skip_quote(text, at);
    if (!text_has_folded(text, label, "value"))
        return at;
    size_t sign = text_skip_quote(text, label + strlen("value"));
    return is_one_of(text_at(text, sign), ":=") ? skip_blanks(text, sign + 1) : at;
}

static size_t operator_length(struct text text, size_t at)
{
    char next = text_at(text, at + 1);
    switch (text_at(text, at)) {
    case '=':
        if (next == '=' || next == '>') /* unless a password starts so */
            return is_visible(text_at(text, at + 2)) && !is_quote(text_at(text, at + 2)) &&
                           is_alnum(text_at(text, at - 1))
                       ? 1
                       : (next == '>') * 2U;
        return 1;
    case ':':
        if (text_has(text, at, "::=") || text_has(text, at, ":::=")) /* make */
            return text_find(text, at, "=") + 1 - at;
        return next == ':' ? 0 : 1U + (next == '=' && !is_alnum(text_at(text, at + 2)));
    case '?':
    case '+':
    case '.':
        return next == '=' ? 2 : 0;
    default:
        return 0;
    }
}

/* As in `password string = "v"` and `password: String = "v"`. Returns where the operator is. */
static size_t skip_type(struct text text, size_t at)
{
    size_t type = skip_blanks(text, at + (text_at(text, at) == ':'));
    type += text_at(text, type) == '&';
    size_t end = text_skip(text_slice(text, 0, type + LONG_WORD), type, is_letter);
    size_t sign = skip_blanks(text, end + (text_at(text, end) == '?'));
    if (!text_has(text, sign, "= ") || !text_in(text_slice(text, type, end), "string str text"))
        return at;
    return sign;
}

static struct assignment read_separator(struct text text, struct span name)
{
    size_t closed = text_skip_quote(text, name.end);
    bool was_quoted = closed > name.end;
    closed += text_at(text, closed) == ']';
    size_t sign = skip_type(text, skip_blanks(text, closed));
    size_t length = operator_length(text, sign);
    if (text_has(text, name.start - 2, "${") && text_has(text, name.end, ":-"))
        return (struct assignment){name, SEPARATOR_EQUALS, name.end + 2};
    if (text_has(text, name.end, "><![CDATA["))
        return (struct assignment){name, SEPARATOR_FIELD, name.end + strlen("><![CDATA[")};
    size_t value = skip_blanks(text, sign + length);
    if (length == 1 && text_at(text, name.end) == '=') /* what follows a blank is the next word */
        return (struct assignment){name, value == sign + 1 ? SEPARATOR_EQUALS : SEPARATOR_SPACE,
                                   value};
    if (length)
        return (struct assignment){name, SEPARATOR_FIELD, value};
    struct text content = text_slice(text, name.end, name.end + 2 * VALUE_SAMPLE);
    if (text_at(text, name.end) == '>' && text_at(text, name.end + 1) != '<' &&
        is_one_of(text_at(text, name.start - 1), "<.") && text_find(content, 0, "</") < content.len)
        return (struct assignment){name, SEPARATOR_FIELD, name.end + 1};
    bool has_comma = text_at(text, closed) == ',';
    value = has_comma ? skip_blanks(text, sign + 1) : sign;
    if (skip_value_label(text, value) > value)
        return (struct assignment){name, SEPARATOR_FIELD, skip_value_label(text, value)};
    if (has_comma && was_quoted && text_skip_quote(text, value) > value)
        return (struct assignment){name, SEPARATOR_COMMA, value};
    if (text_has(text, sign, "is "))
        return (struct assignment){name, SEPARATOR_SPACE, sign + 3};
    bool is_spaced = sign > closed && (!was_quoted || text_skip_quote(text, sign) > sign);
    return (struct assignment){name, is_spaced ? SEPARATOR_SPACE : SEPARATOR_NONE, sign};
}

static struct text word_before(struct text text, size_t at)
{
    size_t end = text_skip_back(text, at, is_blank, LONGEST_GAP);
    return text_slice(text, text_skip_back(text, end, is_visible, 2 * LONGEST_NAME), end);
}

/* `npm config set NAME v`, `ENV NAME v`, fish's `set -gx NAME v`, .netrc's `login me password v` */
static bool follows_setter(struct text text, size_t name)
{
    struct text word = word_before(text, text_skip_back(text, name, is_visible, 2 * LONGEST_NAME));
    struct text bare =
        text_slice(word, text_skip_back(word, word.len, is_base64url, word.len), word.len);
    return text_in(bare, "set setx setenv env -x -gx -ux --global") ||
           text_in(word_before(text, (size_t)(word.bytes - text.bytes)), "login machine");
}

static bool is_margin(char c)
{
    return is_blank(c) || c == '+' || c == '-';
}

/* Whether the name and the value have the line to themselves, as in a configuration file. */
static bool stands_alone(struct text text, size_t name, struct value value)
{
    size_t start = text_skip_back(text, name, is_dotted, LONGEST_NAME);
    size_t after = skip_blanks(text, value.next);
    return !text_skip_back(text, start, is_margin, LONGEST_GAP) && value.next == value.span.end &&
           (!is_visible(text_at(text, after)) || text_has(text, after, "# "));
}

static bool is_passphrase(char c)
{
    return is_alnum(c) || is_one_of(c, " -!@$%");
}

/* In a properties, INI or YAML file, or between XML tags, a password may have blanks in it. */
static struct value read_whole(struct text text, struct assignment found, struct value value)
{
    size_t end =
        text_skip(text_slice(text, 0, found.value + LONGEST_GAP), value.next, is_passphrase);
    end = text_skip_back(text, end, is_blank, LONGEST_GAP);
    struct value whole = {.span = {value.span.start, end}, .next = end};
    struct text words = text_slice(text, value.span.start, end);
    if (value.quoted || end <= value.next || !text_all(words, is_passphrase))
        return value;
    bool is_element = text.bytes[found.name.end] == '>';
    if (!is_element && !stands_alone(text, found.name.start, whole))
        return value;
    /* `DB_PASSWORD=v command` */
    if (found.separator == SEPARATOR_EQUALS &&
        name_is_capitals(text_slice(text, found.name.start, found.name.end)))
        return value;
    /* A description of a parameter has the same form, and no digits. */
    if (found.separator == SEPARATOR_FIELD && text.bytes[found.name.end] == ':' &&
        !text_any(words, is_digit))
        return value;
    return value_is_secret(words, CONFIDENCE_STRONG, false) ? whole : value;
}

/* For a value that is not code. A token that reads like a word must at least be long. */
static enum confidence literal_confidence(enum name_kind kind, struct value value)
{
    bool is_long = value.span.end - value.span.start >= LONG_WORD;
    return kind == NAME_PASSWORD || is_long ? CONFIDENCE_STRONG : CONFIDENCE_FAIR;
}

static enum confidence weigh_spaced(struct text text, struct assignment found, struct value value,
                                    enum name_kind kind)
{
    struct text word = text_slice(text, value.span.start, value.span.end);
    bool is_flag = text_at(text, found.name.start) == '-';
    if (is_flag && !value.quoted && word.len && word.bytes[0] == '-' && text_is_wordy(word))
        return CONFIDENCE_FAINT;
    if (name_is_capitals(word) && text_is_wordy(word)) /* --password SECRET, in help */
        return CONFIDENCE_FAINT;
    if (is_flag || follows_setter(text, found.name.start))
        return literal_confidence(kind, value);
    bool is_alone = kind == NAME_PASSWORD && stands_alone(text, found.name.start, value);
    bool is_sql = value.quoted && text_has(text, found.name.start, "PASSWORD '");
    return is_sql ? CONFIDENCE_STRONG : (is_alone ? CONFIDENCE_FAIR : CONFIDENCE_FAINT);
}

static enum confidence weigh(struct text text, struct assignment found, struct value value,
                             enum name_kind kind)
{
    struct text name = text_slice(text, found.name.start, found.name.end);
    struct text word = text_slice(text, value.span.start, value.span.end);
    if (kind == NAME_AMBIGUOUS && text_ends_in(name, "auth") && text_is_encoded_text(word))
        return CONFIDENCE_SURE; /* user:password, as Docker and npm keep it */
    if (kind == NAME_AMBIGUOUS)
        return found.separator == SEPARATOR_EQUALS && text_ends_in(name, "pass pwd auth")
                   ? CONFIDENCE_FAIR
                   : CONFIDENCE_FAINT;
    if (found.separator == SEPARATOR_SPACE || found.separator == SEPARATOR_COMMA)
        return weigh_spaced(text, found, value, kind);
    if (found.separator == SEPARATOR_EQUALS && name_is_capitals(name))
        return CONFIDENCE_SURE;
    bool is_argument = !value.quoted && is_one_of(text_at(text, value.span.end), ",)");
    bool is_literal = value.quoted || text.bytes[found.name.end] == '>' ||
                      (found.separator == SEPARATOR_EQUALS && !is_argument) ||
                      stands_alone(text, found.name.start, value);
    return is_literal ? literal_confidence(kind, value) : CONFIDENCE_FAIR;
}

/* In running text, a word for a credential is often followed by a commit, a path or a flag. */
static bool is_mere_mention(struct text text, struct assignment found, struct value value)
{
    if ((found.separator != SEPARATOR_SPACE && found.separator != SEPARATOR_COMMA) ||
        text.bytes[found.name.start] == '-' || follows_setter(text, found.name.start))
        return false;
    struct text word = text_slice(text, value.span.start, value.span.end);
    return text_at(word, 0) == '-' || !text_any(word, is_upper) || !text_any(word, is_lower) ||
           text_wordiness(word) > 45;
}

/* io.jsonwebtoken:jjwt-api:0.12.5, or an image and its tag. */
static bool is_artifact(struct text text, struct assignment found, struct value value)
{
    struct text word =
        text_slice(text_slice(text, value.span.start, value.span.end), 0, VALUE_SAMPLE);
    if (text.bytes[found.name.end] != ':' || value.span.start != found.name.end + 1 ||
        text_randomness(word) >= LONG_WORD)
        return false;
    size_t start = text_skip_back(text, found.name.start, is_dotted, LONGEST_NAME);
    struct text domain = text_slice(text, start, text_skip(text, start, is_lower));
    if (text_in(domain, "com org io net dev") && text_at(text, start + domain.len) == '.')
        return true;
    size_t dot = text_find(word, 0, ".");
    return is_digit(text_at(word, dot - 1)) && is_digit(text_at(word, dot + 1));
}

static size_t hide_value(struct scan *scan, struct assignment found, enum name_kind kind)
{
    bool is_spaced = found.separator == SEPARATOR_SPACE;
    if (kind == NAME_AUTHORIZATION && !is_spaced)
        return headers_hide_authorization(scan, found.value);
    if (kind == NAME_COOKIE && (!is_spaced || scan->text.bytes[found.name.start] == '-'))
        return headers_hide_cookies(scan, found.value);
    struct value value = value_read(scan->text, found.value);
    /* In `"TOKEN=" + name` the quote closes a string. */
    if (value.quoted && is_one_of(text_at(scan->text, value.span.start), " ,") &&
        text_is_wordy(scan_slice(scan, value.span)))
        return found.value;
    if (kind == NAME_PASSWORD && !is_spaced)
        value = read_whole(scan->text, found, value);
    if (is_artifact(scan->text, found, value))
        return found.value;
    enum confidence confidence = weigh(scan->text, found, value, kind);
    if (confidence == CONFIDENCE_FAINT && is_mere_mention(scan->text, found, value))
        return found.value;
    size_t end = value_hide(scan, value, confidence);
    return end > value.span.start ? end : found.value;
}

static struct span name_around(struct text text, size_t at)
{
    size_t start = text_skip_back(text, at, is_base64url, LONGEST_NAME);
    if (start < at && text_at(text, start - 1) == '\\') /* the letter of a \n */
        start++;
    return (struct span){start, text_skip(text, at, is_base64url)};
}

/* A cheap test that spares most prose and log lines the look at the name. */
static bool may_have_value(struct text text, struct assignment found)
{
    if (found.separator != SEPARATOR_SPACE)
        return found.separator != SEPARATOR_NONE && is_visible(text_at(text, found.value));
    struct text start = text_slice(text, found.value, found.value + SHORTEST_SPACED);
    return text_skip(start, 0, is_visible) == SHORTEST_SPACED || text_skip_quote(start, 0);
}

static size_t name_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    struct text text = scan->text;
    struct span name = name_around(text, at);
    if (name.end - at > LONGEST_NAME || name_is_url_user(text, at))
        return name.end;
    if (blocks_open(scan, name))
        return name.end;
    struct assignment found = read_separator(text, name);
    if (!may_have_value(text, found))
        return name.end;
    /* A dot joins words too, but only those before the stem: token.type is no token. */
    size_t outer = text_skip_back(text, name.start, is_dotted, LONGEST_NAME);
    enum name_kind kind = name_kind(text_slice(text, outer, name.end));
    if (kind == NAME_PLAIN && text_in(scan_slice(scan, name), "pwd") &&
        text_at(text, name.start - 1) == ';')
        kind = NAME_PASSWORD;                                  /* ODBC */
    if (kind == NAME_PLAIN || text_has(text, outer, "PASS: ")) /* a test's result */
        return name.end;
    return hide_value(scan, found, kind);
}

void assignments_register(struct scan *scan)
{
    for (const char *const *stem = NAME_STEMS; *stem; stem++)
        scan_register(scan, *stem, name_rule, NULL);
}
