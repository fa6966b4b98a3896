#include "redact/text.h"

#include <sodium.h>

enum {
    SAMPLE = 64,
    WORDY = 62,
    DEEPEST_ESCAPE = 7,
    TAIL = 3,
    SHORT_RUN = 4,
    LONG_RUN = 20,
    RANDOM = 50,   /* the wordiness below which a short run is */
    SHUFFLED = 45, /* the same for a whole token */
    REPEAT_SAMPLE = 40,
    COMMIT = 40,
};

/* The letters that commonly follow each letter in English and in source code. */
static const char FOLLOWERS[26][27] = {
    "bcdfgiklmnprstuvxy",   /* a */
    "aeijlorsuy",           /* b */
    "acehiklorstu",         /* c */
    "adeilorsu",            /* d */
    "acdefgilmnopqrstvwxy", /* e */
    "aefilnortuy",          /* f */
    "aehilnorsu",           /* g */
    "aeiort",               /* h */
    "abcdefglmnoprstvxz",   /* i */
    "e",                    /* j */
    "eis",                  /* k */
    "adefilostuy",          /* l */
    "abeimopsu",            /* m */
    "acdefgiklnostuvy",     /* n */
    "abcdefgiklmnoprstuvw", /* o */
    "aeiloprstuy",          /* p */
    "u",                    /* q */
    "acdefgiklmnoprstuvy",  /* r */
    "acehiklopstuy",        /* s */
    "acdehiloprstuwy",      /* t */
    "abcdefgilmnprstx",     /* u */
    "aei",                  /* v */
    "aehinor",              /* w */
    "aceipt",               /* x */
    "opst",                 /* y */
    "e",                    /* z */
};

bool text_any(struct text text, bool (*member)(char))
{
    for (size_t i = 0; i < text.len; i++)
        if (member(text.bytes[i]))
            return true;
    return false;
}

size_t text_find(struct text text, size_t from, const char *literal)
{
    for (size_t at = from; at < text.len; at++) {
        const char *first = memchr(text.bytes + at, *literal, text.len - at);
        if (!first)
            break;
        at = (size_t)(first - text.bytes);
        if (text_has(text, at, literal))
            return at;
    }
    return text.len;
}

/* strstr finds the words that end as the text does, much faster than a walk over the list. */
static bool matches_list(struct text text, const char *list, bool whole)
{
    char tail[TAIL + 1] = "";
    size_t length = text.len < TAIL ? text.len : TAIL;
    for (size_t i = 0; i < length; i++)
        tail[i] = to_lower(text.bytes[text.len - length + i]);
    for (const char *at = list; *tail && (at = strstr(at, tail)); at++) {
        size_t end = (size_t)(at - list) + strlen(tail);
        if (list[end] > ' ')
            continue;
        size_t same = 0;
        while (same < end && list[end - same - 1] != ' ' &&
               list[end - same - 1] == to_lower(text_at(text, text.len - same - 1)))
            same++;
        if ((same == end || list[end - same - 1] == ' ') && (!whole || same == text.len))
            return true;
    }
    return false;
}

bool text_in(struct text text, const char *list)
{
    return matches_list(text, list, true);
}

bool text_ends_in(struct text text, const char *list)
{
    return matches_list(text, list, false);
}

bool text_word_starts(struct text text, size_t at)
{
    char before = text_at(text, at - 1);
    if (!is_alnum(before) || text_at(text, at - 2) == '\\')
        return true;
    if (text_at(text, at - 3) == '%')
        return is_hex(before) && is_hex(text_at(text, at - 2));
    return text_has(text, at - 6, "\\u") || text_has(text, at - 4, "\\x");
}

size_t text_skip_quote(struct text text, size_t at)
{
    size_t quote = at;
    while (quote - at < DEEPEST_ESCAPE && text_at(text, quote) == '\\')
        quote++;
    return is_quote(text_at(text, quote)) ? quote + 1 : at;
}

static bool is_common_pair(char first, char second)
{
    if (!is_letter(first) || !is_letter(second) || (is_lower(first) && is_upper(second)))
        return false;
    return strchr(FOLLOWERS[to_lower(first) - 'a'], to_lower(second)) != NULL;
}

unsigned text_wordiness(struct text text)
{
    unsigned common = 0;
    unsigned all = 0;
    for (size_t i = 0; i < text.len && i < SAMPLE; i++) {
        char c = text.bytes[i];
        char before = text_at(text, i - 1);
        if (!is_alnum(c)) {
            all += c != ' ' && c != '_' && c != '-' && c != '.' && c != '/';
        } else if (is_alnum(before)) {
            all++;
            common += is_common_pair(before, c);
        }
    }
    return all ? 100 * common / all : 100;
}

bool text_is_wordy(struct text text)
{
    return text_wordiness(text) >= WORDY;
}

static bool is_random_run(struct text run)
{
    bool is_mixed = text_any(run, is_digit) && text_any(run, is_letter);
    if (run.len >= LONG_RUN)
        return text_all(run, is_hex) || text_wordiness(run) < (is_mixed ? WORDY : RANDOM + 5);
    if (is_mixed)
        return run.len >= SHORT_RUN && (text_all(run, is_hex) || text_wordiness(run) < RANDOM);
    /* Capitals alone are an abbreviation, more often than not. */
    return run.len >= SHORT_RUN && text_any(run, is_upper) && text_any(run, is_lower) &&
           text_wordiness(run) < RANDOM - 10;
}

size_t text_randomness(struct text text)
{
    size_t random = 0;
    for (size_t at = 0; at < text.len; at++) {
        struct text run = text_slice(text, at, text_skip(text, at, is_alnum));
        if (is_random_run(run))
            random += run.len;
        at += run.len;
    }
    return random;
}

/* Generated identifiers repeat themselves, as in v16i32_v16i32. */
static bool is_repetitive(struct text text)
{
    text = text_slice(text, 0, REPEAT_SAMPLE);
    size_t repeats = 0;
    for (size_t i = 1; i + 1 < text.len; i++)
        repeats += memmem(text.bytes, i + 1, text.bytes + i, 2) != NULL;
    return 5 * repeats > text.len;
}

/* An identifier changes between capitals, small letters and digits less often, and a table of an
 * alphabet counts upwards. */
bool text_is_shuffled(struct text text)
{
    size_t changes = 0;
    size_t steps = 0;
    size_t beyond_hex = 0;
    size_t marks = 0;
    for (size_t i = 1; i < text.len; i++) {
        char before = text.bytes[i - 1];
        char c = text.bytes[i];
        changes += is_alnum(before) && is_alnum(c) &&
                   (is_digit(before) != is_digit(c) || is_upper(before) != is_upper(c));
        steps += c == before + 1 || c == before;
        beyond_hex += is_letter(c) && !is_hex(c);
        marks += !is_alnum(c);
    }
    if (5 * changes < text.len || 3 * steps > 2 * text.len || 5 * marks > text.len)
        return false;
    if ((marks ? 4 : 10) * beyond_hex < text.len) /* a digest, with a word or version beside it */
        return false;
    return text_wordiness(text) < SHUFFLED && !is_repetitive(text);
}

bool text_is_uuid(struct text text)
{
    static const char FORM[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t i = 0; FORM[i]; i++)
        if (FORM[i] == 'x' ? !is_hex(text_at(text, i)) : text_at(text, i) != '-')
            return false;
    return !is_alnum(text_at(text, strlen(FORM)));
}

/* The length of the hexadecimal number that the text is, before any punctuation; else 0. */
static size_t hex_length(struct text text)
{
    size_t end = text_skip(text, 0, is_hex);
    return text_any(text_slice(text, end, end + 2), is_alnum) ? 0 : end;
}

bool text_is_commit_or_uuid(struct text text)
{
    return hex_length(text) == COMMIT || text_is_uuid(text);
}

bool text_is_fingerprint(struct text text)
{
    return (hex_length(text) == COMMIT || hex_length(text) == 16) && !text_any(text, is_lower);
}

bool text_is_digest(struct text text)
{
    return hex_length(text) || text_is_uuid(text);
}

bool text_is_encoded_text(struct text text)
{
    unsigned char bytes[SAMPLE];
    size_t length = 0;
    text = text_slice(text, 0, SAMPLE);
    if (sodium_base642bin(bytes, sizeof bytes, text.bytes, text.len, NULL, &length, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0)
        return false;
    bool printable = length > 0;
    for (size_t i = 0; i < length; i++)
        printable = printable && ((bytes[i] >= ' ' && bytes[i] <= '~') || bytes[i] == '\n');
    sodium_memzero(bytes, sizeof bytes);
    return printable;
}
