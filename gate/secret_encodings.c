/* The forms in which a server may repeat a secret, and the search for them. */
#include "gate/vault.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

enum {
    ENCODING_MIN = 4, /* a shorter piece of base64 turns up anywhere */
    OVERWRITTEN_MIN = 8
};

static void add_if_new(struct buf *out, const char *encoding)
{
    for (size_t at = 0; at < out->len; at += strlen(out->data + at) + 1)
        if (str_eq(out->data + at, encoding))
            return;
    buf_add_bytes(out, encoding, strlen(encoding) + 1);
}

static void add_escaped(struct buf *out, const char *text, const char *special)
{
    OWNED_BUF struct buf escaped = {0};
    for (; *text; text++) {
        buf_add(&escaped, strchr(special, *text) ? "\\" : "");
        buf_add_char(&escaped, *text);
    }
    add_if_new(out, buf_str(&escaped));
}

/* Base64 encodes a value in three ways, by what comes before it. The characters at either end
 * depend on its neighbours, and are left out. */
static void add_base64(struct buf *out, const char *text, size_t before)
{
    OWNED_BUF struct buf shifted = {0};
    OWNED_BUF struct buf encoded = {0};
    buf_add_bytes(&shifted, "::", before);
    buf_add(&shifted, text);
    buf_add_base64(&encoded, shifted.data, shifted.len);
    size_t start = (before * 4 + 2) / 3, end = shifted.len * 4 / 3;
    if (end < start + ENCODING_MIN)
        return;
    buf_truncate(&encoded, end);
    add_if_new(out, encoded.data + start);
    for (char *at = encoded.data; (at = strpbrk(at, "+/"));) /* the alphabet for URLs */
        *at = *at == '+' ? '-' : '_';
    add_if_new(out, encoded.data + start);
}

void secret_encodings_add(struct buf *out, const char *text)
{
    OWNED_BUF struct buf in_url = {0};
    buf_add_urlencoded(&in_url, text);
    add_if_new(out, text);
    add_if_new(out, buf_str(&in_url));
    add_escaped(out, text, "\"\\");
    add_escaped(out, text, "\"\\/");
    for (size_t before = 0; before < 3; before++)
        add_base64(out, text, before);
}

#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static uint64_t fold(char byte)
{
    return (unsigned char)byte | 0x20U;
}

/* By a rolling hash, whose time depends on the lengths alone. The sandbox chooses the text and can
 * time the answer, and strcasestr's skips would tell it what the secret holds. */
static const char *find_encoding(const char *text, size_t text_length, const char *encoding,
                                 size_t length)
{
    if (length > text_length)
        return NULL;
    uint64_t wanted = 0, window = 0, leaving = 1;
    for (size_t i = 0; i < length; i++) {
        wanted = wanted * MULTIPLIER + fold(encoding[i]);
        window = window * MULTIPLIER + fold(text[i]);
        leaving *= MULTIPLIER;
    }
    for (size_t at = 0;; at++) {
        if (window == wanted && strncasecmp(text + at, encoding, length) == 0)
            return text + at;
        if (at + length == text_length)
            return NULL;
        window = window * MULTIPLIER + fold(text[at + length]) - fold(text[at]) * leaving;
    }
}

const char *secret_encodings_find(const struct buf *encodings, const char *text, size_t *length)
{
    const char *first = NULL;
    size_t text_length = strlen(text);
    for (size_t at = 0; at < encodings->len; at += strlen(encodings->data + at) + 1) {
        const char *encoding = encodings->data + at;
        const char *found = find_encoding(text, text_length, encoding, strlen(encoding));
        if (found && (!first || found < first)) {
            first = found;
            *length = strlen(encoding);
        }
    }
    return first;
}

static void overwrite_in_line(const struct buf *encodings, char *line, size_t line_length)
{
    for (size_t at = 0, length; at < encodings->len; at += length + 1) {
        const char *encoding = encodings->data + at;
        length = strlen(encoding);
        for (size_t from = 0; length >= OVERWRITTEN_MIN; from += length) {
            const char *found = find_encoding(line + from, line_length - from, encoding, length);
            if (!found)
                break;
            from = (size_t)(found - line);
            memset(line + from, '*', length);
        }
    }
}

/* No secret has a control character. So a stream of lines is not held up, and little of a packed
 * file needs a search. */
size_t secret_encodings_overwrite(const struct buf *encodings, struct buf *bytes)
{
    size_t shortest = SIZE_MAX, longest = 1, start = 0;
    for (size_t at = 0, length; at < encodings->len; at += length + 1) {
        length = strlen(encodings->data + at);
        shortest = length < shortest ? length : shortest;
        longest = length > longest ? length : longest;
    }
    for (size_t at = 0; at + shortest <= bytes->len && shortest != SIZE_MAX; at = start) {
        size_t end = at + shortest;
        for (start = end; start > at && (unsigned char)bytes->data[start - 1] >= ' ';)
            start--;
        if (start > at)
            continue;
        while (end < bytes->len && (unsigned char)bytes->data[end] >= ' ')
            end++;
        overwrite_in_line(encodings, bytes->data + at, end - at);
        start = end + 1;
    }
    size_t unsure = 0;
    while (unsure + 1 < longest && unsure < bytes->len &&
           (unsigned char)bytes->data[bytes->len - unsure - 1] >= ' ')
        unsure++;
    return unsure;
}
