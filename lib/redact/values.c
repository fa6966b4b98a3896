#include "redact/values.h"

#include "redact/names.h"

enum {
    LONGEST_FIELD = 32
};

static bool is_field_name(char c)
{
    return is_dotted(c) || c == '[' || c == ']';
}

/* Whether the "&", ";" or "," here starts another field. A password may hold these too. */
static bool field_follows(struct text text, size_t at)
{
    if (text_has(text, at, "&& ") || text_has(text, at, "&amp;") ||
        text_skip_quote(text, at + 1) > at + 1)
        return true;
    struct text near = text_slice(text, 0, at + LONGEST_FIELD);
    size_t end = text_skip(near, at + 1, is_field_name);
    if (text.bytes[at] == ';' && text_at(text, end) == ' ') /* User Id=, Initial Catalog= */
        end = text_skip(near, end + 1, is_letter);
    struct text name = text_slice(text, at + 1, end);
    if (text_at(text, end) != '=' || !is_letter(text_at(name, 0)))
        return false;
    if (name.len <= 2)
        return text.bytes[at] == '&' && text_all(name, is_lower);
    return text_all(name, is_lower) || text_is_wordy(name) ||
           (name.len > 3 && name_is_capitals(name) && text_all(name, is_word));
}

/* Only inside a string does a quote or a \n end a value. Far into a line, assume so. */
static bool may_be_in_string(struct text text, size_t start, char quote)
{
    return start >= SCAN_BEHIND || memchr(text.bytes, quote, start);
}

static bool ends_bare_value(struct text text, size_t start, size_t at)
{
    char c = text.bytes[at];
    if (!is_visible(c))
        return true;
    if (c == '&' || c == ';' || c == ',')
        return field_follows(text, at);
    if (c == ']')
        return text_has(text, at, "]]>");
    if (c == '<')
        return text_at(text, at + 1) == '/' &&
               text_at(text, text_skip(text, at + 2, is_dotted)) == '>';
    if (c == '\\' && is_one_of(text_at(text, at + 1), "nrt"))
        return may_be_in_string(text, start, '"') || may_be_in_string(text, start, '\'');
    size_t after = c == '`' ? at + 1 : text_skip_quote(text, at);
    if (after == at || is_alnum(text_at(text, after)))
        return false;
    return !is_visible(text_at(text, after)) ||
           may_be_in_string(text, start, text.bytes[after - 1]);
}

static size_t bare_end(struct text text, size_t start, size_t limit)
{
    size_t at = start;
    while (at < limit && (is_word(text.bytes[at]) || !ends_bare_value(text, start, at))) {
        bool escapes = text.bytes[at] == '\\' && is_one_of(text_at(text, at + 1), "\\ ");
        at += escapes && text_skip_quote(text, at) == at ? 2 : 1;
    }
    return at;
}

/* Leaves out the punctuation of the list or call that the value stands in. */
static size_t trim(struct text text, size_t start, size_t end)
{
    static const char CLOSERS[] = ")]}";
    static const char OPENERS[] = "([{";
    for (size_t most = 3; most && end > start; most--, end--) {
        char c = text.bytes[end - 1];
        bool unopened =
            is_one_of(c, CLOSERS) &&
            !memchr(text.bytes + start, OPENERS[strchr(CLOSERS, c) - CLOSERS], end - start);
        if (c != ',' && c != ';' && !unopened && !text_has(text, end - 2, "):"))
            break;
    }
    return end;
}

struct value value_read_bare(struct text text, size_t at)
{
    size_t limit = at + VALUE_SAMPLE < text.len ? at + VALUE_SAMPLE : text.len;
    size_t end = bare_end(text, at, limit);
    bool cut_short = end >= at + VALUE_SAMPLE;
    return (struct value){{at, cut_short ? end : trim(text, at, end)}, end, false, cut_short};
}

/* A quote inside JSON has backslashes before it, and its partner has as many. One with more is
 * part of the value; one with fewer closes a string further out. */
static struct value read_quoted(struct text text, size_t at, size_t start)
{
    char quote = text.bytes[start - 1];
    size_t depth = start - 1 - at;
    size_t backslashes = 0;
    size_t end = start;
    for (; is_visible(text_at(text, end)) || is_blank(text_at(text, end)); end++) {
        char c = text.bytes[end];
        if (c == quote && text_has(text, end, "'\\''")) {
            end += 3;
        } else if (c == quote && (backslashes < depth || backslashes % (2 * depth + 2) == depth)) {
            size_t own = backslashes < depth ? backslashes : depth;
            return (struct value){{start, end - own}, end + 1, true, false};
        }
        backslashes = c == '\\' ? backslashes + 1 : 0;
    }
    return value_read_bare(text, start);
}

struct value value_read(struct text text, size_t at)
{
    /* Python's b"..." and the shell's $'...' */
    if (is_one_of(text_at(text, at), "b$") && is_quote(text_at(text, at + 1)))
        at++;
    size_t start = text_skip_quote(text, at);
    return start > at ? read_quoted(text, at, start) : value_read_bare(text, at);
}

size_t value_hide(struct scan *scan, struct value value, enum confidence confidence)
{
    struct text text = scan->text;
    if (!value_is_secret(scan_slice(scan, value.span), confidence, value.quoted))
        return value.span.start;
    if (value.cut_short)
        value.span.end = trim(text, value.span.start, bare_end(text, value.span.start, text.len));
    scan_hide(scan, value.span);
    return value.span.end;
}

void value_hide_pair(struct scan *scan, struct value pair, enum confidence confidence)
{
    if (pair.quoted && text_at(scan->text, pair.next) == ':') { /* "name":"password" */
        (void)value_hide(scan, value_read(scan->text, pair.next + 1), confidence);
        return;
    }
    struct text text = text_slice(scan->text, 0, pair.span.end);
    size_t colon = text_find(text, pair.span.start, ":");
    if (colon == text.len && confidence == CONFIDENCE_SURE) /* as lftp has it */
        colon = text_find(text, pair.span.start, ",");
    if (colon == text.len || text_has(text, colon, "://"))
        return;
    /* A key may stand for the user, with no password or a fixed one. */
    struct value user = {.span = {pair.span.start, colon}};
    if (colon + 1 == text.len || value_is_random(scan_slice(scan, user.span), false))
        (void)value_hide(scan, user, CONFIDENCE_FAINT);
    if (!pair.quoted && text_skip_quote(scan->text, colon + 1) > colon + 1)
        pair = value_read(scan->text, colon + 1);
    else
        pair.span.start = colon + 1;
    (void)value_hide(scan, pair, confidence);
}
