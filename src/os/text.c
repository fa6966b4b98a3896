#include "os/os.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>

static const struct {
    const char *from, *to;
} replacements[] = {
    {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"},   {"\xc2\xa0", " "},
    {"\u202f", " "},  {"\ufeff", ""}, {"\u200b", ""}, {"\x1a", ""},
};

/* Half of a surrogate pair, or of a last unit, is left out: an editor cut the text there. */
static void decode_utf16(const char *bytes, size_t length, const char *encoding, struct buf *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        buf_add_bytes(out, bytes, length); /* which the caller then refuses as not text */
        return;
    }
    for (char *in = (char *)bytes; length >= 2;) {
        char chunk[4096], *end = chunk;
        size_t room = sizeof chunk;
        if (iconv(converter, &in, &length, &end, &room) == (size_t)-1 && errno != E2BIG &&
            length >= 2) {
            in += 2;
            length -= 2;
        }
        buf_add_bytes(out, chunk, sizeof chunk - room);
    }
    iconv_close(converter);
}

static size_t add_replaced(struct buf *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < COUNT(replacements); i++) {
        const char *from = replacements[i].from;
        if (*from == *bytes && strlen(from) <= length && memcmp(from, bytes, strlen(from)) == 0) {
            buf_add(out, replacements[i].to);
            return strlen(from);
        }
    }
    size_t plain = 1;
    while (plain < length && (bytes[plain] == '\n' || (signed char)bytes[plain] >= ' '))
        plain++;
    buf_add_bytes(out, bytes, plain);
    return plain;
}

void text_normalize(const char *bytes, size_t length, struct buf *out)
{
    OWNED_BUF struct buf decoded = {0};
    bool big = length >= 2 && memcmp(bytes, "\xfe\xff", 2) == 0;
    if (big || (length >= 2 && memcmp(bytes, "\xff\xfe", 2) == 0)) {
        decode_utf16(bytes, length, big ? "UTF-16BE" : "UTF-16LE", &decoded);
        bytes = buf_str(&decoded);
        length = decoded.len;
    }
    for (size_t at = 0; at < length;)
        at += add_replaced(out, bytes + at, length - at);
}
