#include "gate/secret_encodings.h"

#include "base/encode.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

enum {
    ENCODING_MIN = 4 /* a shorter piece of base64 turns up anywhere */
};

void buf_add_base64(struct buf *out, const char *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, BASE64);
    OWNED char *text = mem_alloc(size);
    buf_add(out, sodium_bin2base64(text, size, (const unsigned char *)bytes, length, BASE64));
    mem_wipe(text, size);
}

/* Base64 spells a value in three ways, by what comes before it. The characters at either end
 * depend on its neighbours, and are left out. */
void secret_encodings_add(struct buf *out, const char *text)
{
    buf_add_bytes(out, text, strlen(text) + 1);
    buf_add_urlencoded(out, text);
    buf_add_char(out, '\0');
    for (size_t before = 0; before < 3; before++) {
        OWNED_BUF struct buf shifted = {0};
        OWNED_BUF struct buf encoded = {0};
        buf_add_bytes(&shifted, "::", before);
        buf_add(&shifted, text);
        buf_add_base64(&encoded, shifted.data, shifted.len);
        size_t start = (before * 4 + 2) / 3, end = shifted.len * 4 / 3;
        if (end < start + ENCODING_MIN)
            continue;
        buf_add_bytes(out, encoded.data + start, end - start);
        buf_add_char(out, '\0');
    }
}

#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static uint64_t fold(char byte)
{
    return (unsigned char)byte | 0x20U;
}

/* By a rolling hash, whose time depends on the lengths alone. The sandbox chooses the text and can
 * time the answer, and strcasestr's skips would tell it what the secret holds. */
static const char *find(const char *text, size_t text_length, const char *encoding, size_t length)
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
        const char *found = find(text, text_length, encoding, strlen(encoding));
        if (found && (!first || found < first)) {
            first = found;
            *length = strlen(encoding);
        }
    }
    return first;
}
