/* A borrowed run of bytes, and the questions that the filter asks about one. Nothing here depends
 * on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct text {
    const char *bytes;
    size_t len;
};

/* NUL outside the text, so that looking ahead or behind needs no test of its own. An index below
 * zero has wrapped around, and is outside too. */
static inline char text_at(struct text text, size_t at)
{
    return (char)(at < text.len ? text.bytes[at] : 0);
}

static inline struct text text_slice(struct text text, size_t start, size_t end)
{
    end = end < text.len ? end : text.len;
    start = start < end ? start : end;
    return (struct text){text.bytes + start, end - start};
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool is_letter(char c)
{
    return is_lower(c) || is_upper(c);
}

static inline bool is_alnum(char c)
{
    return is_letter(c) || is_digit(c);
}

static inline bool is_word(char c)
{
    return is_alnum(c) || c == '_';
}

static inline bool is_base64url(char c)
{
    return is_word(c) || c == '-';
}

static inline bool is_dotted(char c)
{
    return is_base64url(c) || c == '.';
}

static inline bool is_base64(char c)
{
    return is_alnum(c) || c == '+' || c == '/' || c == '=';
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline bool is_visible(char c)
{
    return (unsigned char)c > ' ' && c != '\x7f';
}

static inline bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static inline bool is_one_of(char c, const char *set)
{
    while (*set && *set != c)
        set++;
    return *set;
}

static inline char to_lower(char c)
{
    return (char)(is_upper(c) ? c - 'A' + 'a' : c);
}

static inline bool is_hex(char c)
{
    return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'f');
}

/* Where the run of members that begins at `at` ends. */
static inline size_t text_skip(struct text text, size_t at, bool (*member)(char))
{
    while (at < text.len && member(text.bytes[at]))
        at++;
    return at;
}

/* Where the run of members that ends at `at` begins, looking back no more than `most`. */
static inline size_t text_skip_back(struct text text, size_t at, bool (*member)(char), size_t most)
{
    for (; most && at && member(text_at(text, at - 1)); most--)
        at--;
    return at;
}

static inline bool text_all(struct text text, bool (*member)(char))
{
    return text_skip(text, 0, member) == text.len;
}

static inline bool text_has(struct text text, size_t at, const char *literal)
{
    for (; *literal; literal++, at++)
        if (text_at(text, at) != *literal)
            return false;
    return true;
}

static inline bool text_has_folded(struct text text, size_t at, const char *lower_case)
{
    for (; *lower_case; lower_case++, at++)
        if (to_lower(text_at(text, at)) != *lower_case)
            return false;
    return true;
}

bool text_any(struct text text, bool (*member)(char));
size_t text_find(struct text text, size_t from, const char *literal); /* text.len if absent */

/* A list is lower-case words with a space between them. These ignore the text's case. An
 * ending has three bytes or more. */
bool text_in(struct text text, const char *list);
bool text_ends_in(struct text text, const char *list);

/* Whether a word may begin here: not after a letter or digit, unless that ends `\n` or `%3D`. */
bool text_word_starts(struct text text, size_t at);
/* Past a quote and the backslashes that escape it; `at` if there is none. */
size_t text_skip_quote(struct text text, size_t at);

/* How much the start of the text reads like words, from 0 to 100. Identifiers and prose score
 * about 90, random letters 40, random letters and digits 20. */
unsigned text_wordiness(struct text text);
bool text_is_wordy(struct text text);
/* How many of its bytes stand in runs of letters and digits that look random. */
size_t text_randomness(struct text text);
/* Whether it is random as a whole, in an alphabet wider than a digest's. */
bool text_is_shuffled(struct text text);

/* Random text that usually names something, from the narrowest kind to the widest. */
bool text_is_uuid(struct text text);
bool text_is_commit_or_uuid(struct text text);
bool text_is_fingerprint(struct text text); /* or a key's id, as GnuPG prints them */
bool text_is_digest(struct text text);      /* any hexadecimal number, or a UUID */

/* Whether it is padded base64 of printable ASCII. */
bool text_is_encoded_text(struct text text);
