/* Tells a credential from the other things that stand after a secret-like name. */
#include "redact/names.h"
#include "redact/values.h"

enum {
    LONG_ENOUGH = 14,
    FAIRLY_LONG = 8,
    SHORTEST_WORD = 6,
    SHORTEST_KEY = 12,
    SMALL_NUMBER = 5,
    LONGEST_ADDRESS = 44, /* in memory or on a blockchain, with its 0x */
};

static const char CONSTANTS[] =
    "true false yes no on off null nil none undefined unset empty auto default enabled disabled "
    "required optional always never string password passwd pass pwd pw secret token key value "
    "bearer basic latest workspace:* redacted hidden masked filtered x-oauth-basic";
static const char PLACEHOLDER_WORDS[] = "your here placeholder redacted xxx xxxx";
static const char PROSE_WORDS[] =
    "the a an is are was be to of for in or and not no with if must should cannot enter invalid "
    "incorrect wrong missing expired failed failure error denied changed updated unchanged "
    "provided specified given option options argument parameter flag instead prompt please "
    "authentication boolean number object unknown sufficient requisite include inherit accepted "
    "header headers scheme command using without before after permission connection";
static const char CREDENTIAL_WORDS[] = "password passwd passphrase pass pwd secret secrets token "
                                       "key auth credential credentials";
static const char FILE_ENDINGS[] = ".json .pem .key .txt .yaml .yml .env .toml .ini .conf .cfg "
                                   ".p12 .pfx .jks .gpg .crt .pub .sh .py .js .ts .so .html";
static const char TOP_FOLDERS[] =
    "home users root run etc var tmp usr opt mnt srv dev proc workspace private nix app";

static bool has_word_from(struct text value, const char *list)
{
    for (struct text word = name_word_before(value, value.len); word.len;
         word = name_word_before(value, (size_t)(word.bytes - value.bytes)))
        if (text_in(word, list))
            return true;
    return false;
}

static bool is_identifier(struct text name)
{
    return text_all(name, is_word) &&
           (name_is_capitals(name) || !text_any(name, is_upper) || text_is_wordy(name));
}

/* A password may start with "$" too. */
static bool is_reference(struct text value)
{
    size_t at = text_at(value, 0) == '\\';
    if (text_has(value, at, "${") || text_has(value, at, "$(") || text_has(value, 0, "{{"))
        return !is_alnum(text_at(value, at + 2)) || value.len < 12 ||
               is_one_of(value.bytes[value.len - 1], ")}") ||
               is_identifier(text_slice(value, at + 2, text_skip(value, at + 2, is_word)));
    if (text_at(value, at) != '$')
        return false;
    size_t end = text_skip(value, at + 1, is_word);
    struct text name = text_slice(value, at + 1, end);
    if (end == value.len || value.len < FAIRLY_LONG)
        return is_identifier(name);
    return name.len > 2 && is_identifier(name) && is_one_of(value.bytes[end], "/:.$-@[ ");
}

static bool is_filler(char c)
{
    return !is_alnum(c) || c == 'x' || c == 'X';
}

/* <token>, {password}, %TOKEN%, %s, ****, your-key-here */
static bool is_placeholder(struct text value)
{
    if (text_all(value, is_filler) && (unsigned char)value.bytes[0] < 0xe2)
        return !text_any(value, is_visible) || value.len < 12 || value.bytes[1] == value.bytes[2];
    if (text_has(value, 0, "\xe2\x80") || text_find(value, 0, "****") < value.len ||
        text_ends_in(value, "..."))
        return true;
    size_t at = text_has(value, 0, "#{") || text_has(value, 0, "%(");
    if (is_one_of(value.bytes[at], "<{[(%`")) {
        struct text inside = text_slice(value, at + 1, value.len - 1);
        return value.len < FAIRLY_LONG || text_is_wordy(inside) || is_identifier(inside) ||
               text_skip_quote(inside, 0);
    }
    return text_is_wordy(value) && has_word_from(value, PLACEHOLDER_WORDS);
}

static bool is_range_sign(char c)
{
    return is_one_of(c, "^~<>=v ");
}

static bool is_version(struct text value)
{
    size_t start = text_skip(value, 0, is_range_sign);
    size_t dot = text_skip(value, start, is_digit);
    if (dot == start || dot - start > 4 || text_at(value, dot) != '.')
        return false;
    size_t end = text_skip(value, dot + 1, is_digit);
    if (end == dot + 1)
        return text_at(value, end) == 'x' && value.len < FAIRLY_LONG;
    /* A commit may follow a version of three parts. */
    if (text_at(value, end) != '.' && text_randomness(value) >= LONG_ENOUGH)
        return false;
    return end == value.len || is_one_of(value.bytes[end], ".-+ ");
}

static bool is_small_number(struct text value)
{
    size_t start = value.bytes[0] == '-';
    size_t end = text_skip(value, start, is_digit);
    struct text unit = text_slice(value, end, value.len);
    return end > start && end - start <= SMALL_NUMBER &&
           (!unit.len || text_in(unit, "s ms m h d k %"));
}

/* Base64 may start with "/" too. */
static bool is_location(struct text value)
{
    size_t scheme = text_skip(value, 0, is_lower);
    if (text_has(value, scheme, "://") || text_has(value, 0, "arn:") || text_has(value, 0, "~/") ||
        text_has(value, 0, "./") || text_has(value, 0, "../") || text_ends_in(value, FILE_ENDINGS))
        return true;
    if (text_has(value, 1, ":\\"))
        return is_upper(value.bytes[0]);
    if (value.bytes[0] != '/')
        return text_find(value, 0, "/") < value.len && text_wordiness(value) >= 90;
    return text_is_wordy(value) ||
           text_in(text_slice(value, 1, text_find(value, 1, "/")), TOP_FOLDERS);
}

static bool is_never_secret(struct text value)
{
    /* Armour has its own rule, which tells a private key from a certificate. */
    return text_in(value, CONSTANTS) || is_reference(value) || is_small_number(value) ||
           is_version(value) || is_location(value) || is_placeholder(value) ||
           text_has(value, 0, "-----BEGIN") || text_has(value, 0, "ssh-") ||
           text_has(value, 0, "id=") || text_has(value, 0, "Bearer $") ||
           text_has_folded(value, 0, "sha256:") || text_has(value, 0, "sha512-") ||
           text_find(value, 0, REDACTED) < value.len;
}

static bool is_member_path(char c)
{
    return is_word(c) || c == '.';
}

static bool is_operator(char c)
{
    return is_one_of(c, "&*!(");
}

static bool is_rare_in_code(char c)
{
    return is_one_of(c, "#@^~");
}

/* lexer.next(), args[1], p->name, std::string, SOME_CONSTANT */
static bool is_code(struct text value)
{
    if (text_any(value, is_rare_in_code))
        return false;
    size_t start = text_skip(value, 0, is_operator);
    size_t end = text_skip(value, start, is_member_path);
    struct text head = text_slice(value, start, end);
    if (!head.len || is_digit(head.bytes[0]))
        return value.len < 12 && (start || text_has(value, 0, "0x"));
    if (end == value.len) {
        bool joined = memchr(head.bytes, '.', head.len) || memchr(head.bytes, '_', head.len);
        return joined && text_wordiness(head) >= 50;
    }
    if (!is_one_of(value.bytes[end], "([<") && !text_has(value, end, "->") &&
        !text_has(value, end, "::") && !text_has(value, end, "?."))
        return false;
    return value.len < 12 || (head.len > 3 && text_is_wordy(head)) || text_wordiness(value) >= 50;
}

static bool is_prose(struct text value, bool quoted)
{
    bool is_label = (!quoted && text_find(value, 0, "-") == value.len) ||
                    text_any(value, is_blank) || name_is_capitals(value);
    return has_word_from(value, PROSE_WORDS) ||
           (is_label && has_word_from(value, CREDENTIAL_WORDS));
}

static bool is_beyond_ascii(char c)
{
    return (unsigned char)c > 0x7f;
}

bool value_is_random(struct text value, bool assigned)
{
    value = text_slice(value, 0, VALUE_SAMPLE);
    if (text_has(value, 0, "0x") && value.len < LONGEST_ADDRESS)
        return false;
    size_t random = text_is_uuid(value) ? value.len : text_randomness(value);
    bool is_short_key = assigned && random == value.len && text_any(value, is_letter);
    size_t least = is_short_key ? SHORTEST_KEY : LONG_ENOUGH + !assigned;
    if (random < least || (2 * random < value.len && random < 2 * LONG_ENOUGH))
        return false;
    if (text_any(value, is_blank) || text_any(value, is_beyond_ascii))
        return false;
    return !is_never_secret(value);
}

bool value_is_secret(struct text value, enum confidence confidence, bool quoted)
{
    static const size_t SHORTEST[] = {LONG_ENOUGH, FAIRLY_LONG, SHORTEST_WORD, 3};
    if (confidence == CONFIDENCE_RANDOM)
        return true;
    value = text_slice(value, 0, VALUE_SAMPLE);
    if (value.len < SHORTEST[confidence])
        return false;
    bool wordy = text_is_wordy(value);
    if (confidence < CONFIDENCE_STRONG &&
        (wordy || text_any(value, is_blank) || text_any(value, is_beyond_ascii)))
        return false;
    if (is_never_secret(value))
        return false;
    if (confidence == CONFIDENCE_SURE)
        return quoted || !wordy || text_find(value, 0, "(") == value.len || !is_code(value);
    return (quoted || !is_code(value)) && !(wordy && is_prose(value, quoted));
}
