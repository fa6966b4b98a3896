#include "redact/headers.h"

#include "redact/values.h"

enum {
    LONGEST_SCHEME = 24,
    LONGEST_COOKIE_NAME = 96
};

static size_t skip_opening(struct text text, size_t at)
{
    return text_skip_quote(text, at + (text_at(text, at) == '[' && !text_has(text, at, REDACTED)));
}

size_t headers_hide_authorization(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    bool is_quoted = skip_opening(text, at) > at;
    at = skip_opening(text, at);
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_SCHEME), at, is_base64url);
    struct text scheme = text_slice(text, at, end);
    bool is_usual = text_in(scheme, "bearer basic token bot apikey key ssws ntlm negotiate");
    if (text_at(text, end) == ' ' && (is_usual || text_is_wordy(scheme)))
        at = text_skip(text, end, is_blank);
    if (is_quoted && text_skip_quote(text, at) > at) /* "Bearer " + token */
        return at;
    if (text_has_folded(text, at, "token=")) /* an assignment, which its own rule sees */
        return at;
    return value_hide(scan, value_read(text, at), is_usual ? CONFIDENCE_STRONG : CONFIDENCE_FAIR);
}

static bool is_cookie(char c)
{
    return is_visible(c) && !is_quote(c) && c != ';' && c != '\\' && c != ',';
}

size_t headers_hide_cookies(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    at = skip_opening(text, at);
    for (bool first = true;; first = false) {
        size_t equals = text_skip(text_slice(text, 0, at + LONGEST_COOKIE_NAME), at, is_dotted);
        bool is_pair = text_at(text, equals) == '=' && text_at(text, equals + 1) != '=';
        if (first && (!is_pair || !is_visible(text_at(text, equals + 1))))
            return value_hide(scan, value_read_bare(text, at), CONFIDENCE_FAINT);
        if (!is_pair)
            return at;
        size_t start = text_skip_quote(text, equals + 1);
        struct value value = {.span = {start, text_skip(text, start, is_cookie)}, .quoted = true};
        if (!text_in(text_slice(text, at, equals), "expires max-age domain path samesite"))
            (void)value_hide(scan, value, CONFIDENCE_FAIR);
        size_t end = text_skip_quote(text, value.span.end);
        if (text_at(text, end) != ';')
            return value.span.end;
        at = text_skip(text, end + 1, is_blank);
    }
}
