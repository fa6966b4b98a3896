/* Credential files in which a secret is known by its place, not by a name: .pgpass, .netrc and
 * Bundler's configuration. */
#include "redact/names.h"
#include "redact/values.h"

enum {
    LONGEST_FIELD = 256
};

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static bool is_host(char c)
{
    return is_dotted(c) || c == '*' || c == '/';
}

static size_t skip_field(struct text text, size_t at)
{
    return text_skip(text_slice(text, 0, at + LONGEST_FIELD), at, is_host);
}

static bool is_role(char c)
{
    return is_host(c) || c == '@';
}

static bool is_in_line(char c)
{
    return is_visible(c) || is_blank(c);
}

static bool is_before_colon(char c)
{
    return c > ' ' && c != ':';
}

/* host:port:database:user:password. grep and compilers print lines much like it. */
static void hide_pgpass(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    size_t colon = text_skip(text, at, is_before_colon);
    if (text_at(text, colon) != ':')
        return;
    size_t digits = text_skip(text, colon + 1, is_digit) - colon - 1;
    if (digits != 4 && digits != 5 && text_at(text, colon + 1) != '*')
        return;
    if (colon == at || skip_field(text, at) != colon)
        return;
    struct text port = text_slice(text, colon + 1, colon + 1 + (digits ? digits : 1));
    bool is_usual = text_in(port, "* 5432 5433 5439 6432 6543");
    colon += 1 + port.len;
    for (int field = 0; field < 2; field++) {
        size_t end = text_skip(text, colon + 1, is_role);
        if (text_at(text, colon) != ':' || text_all(text_slice(text, colon + 1, end), is_digit))
            return;
        colon = end;
    }
    if (text_at(text, colon) != ':' || !is_visible(text_at(text, colon + 1)))
        return;
    struct value value = {.span = {colon + 1, text_skip(text, colon + 1, is_in_line)},
                          .quoted = true};
    if (is_usual || !text_any(scan_slice(scan, value.span), is_blank))
        (void)value_hide(scan, value, CONFIDENCE_SURE);
}

static struct value read_netrc_word(struct text text, size_t at)
{
    at = text_skip(text, at, is_blank);
    struct value value = value_read(text, at);
    size_t end = text_skip(text, at, is_visible);
    return value.quoted ? value : (struct value){.span = {at, end}, .next = end, .quoted = true};
}

/* A line of .netrc holds nothing but keywords, each with its value. Returns whether it is one. */
static bool read_netrc(struct scan *scan, size_t at, bool hide)
{
    struct text text = scan->text;
    while (is_visible(text_at(text, at)) && text.bytes[at] != '#') {
        struct value word = read_netrc_word(text, at);
        struct text keyword = scan_slice(scan, word.span);
        if (!text_in(keyword, "default")) {
            word = read_netrc_word(text, word.next);
            struct text value = text_slice(scan_slice(scan, word.span), 0, VALUE_SAMPLE);
            if (!value.len || !text_in(keyword, "machine login account password port"))
                return false;
            if (hide && text_in(keyword, "password"))
                (void)value_hide(scan, word, CONFIDENCE_SURE);
            if (hide && text_in(keyword, "login") && value_is_random(value, false))
                (void)value_hide(scan, word, CONFIDENCE_RANDOM);
        }
        at = text_skip(text, word.next, is_blank);
    }
    return true;
}

void files_read_line(struct scan *scan)
{
    struct text text = scan->text;
    size_t at = text_has(text, 0, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    at = text_skip(text, at + is_one_of(text_at(text, at), "+-#"), is_blank);
    if (scan->carry.in_netrc || text_has(text, at, "machine ") || text_has(text, at, "default"))
        scan->carry.in_netrc = read_netrc(scan, at, false) && read_netrc(scan, at, true);
    hide_pgpass(scan, at);
}

/* Bundler spells a host's name as BUNDLE_GEMS__EXAMPLE__COM, or keeps its whole address. */
static size_t bundler_rule(struct scan *scan, size_t at, const void *row)
{
    struct text text = scan->text;
    if (!text_has(text, at, row) || !scan_word_starts(scan, at))
        return at;
    size_t start = at + strlen(row);
    size_t scheme = text_skip(text, start, is_upper);
    size_t sign = skip_field(text, text_has(text, scheme, "://") ? scheme + 1 : scheme);
    if (text_find(text_slice(text, 0, sign), start, "__") == sign ||
        text_in(text_slice(text, start, scheme), "build local mirror override") ||
        !is_one_of(text_at(text, sign), ":="))
        return at;
    struct value value = value_read(text, text_skip(text, sign + 1, is_blank));
    size_t colon = text_find(text_slice(text, 0, value.span.end), value.span.start, ":");
    if (colon == value.span.end)
        return value_hide(scan, value, CONFIDENCE_FAIR);
    value_hide_pair(scan, value, CONFIDENCE_SURE);
    return value.span.end;
}

void files_register(struct scan *scan)
{
    scan_register(scan, "BUNDLE_", bundler_rule, "BUNDLE_");
}
