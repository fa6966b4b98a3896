#include "os/text.h"

#include <stdint.h>
#include <string.h>

static const struct {
    const char *from, *to;
} replacements[] = {
    {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"},   {"\xc2\xa0", " "},
    {"\u202f", " "},  {"\ufeff", ""}, {"\u200b", ""}, {"\x1a", ""},
};

static void add_utf8(struct buf *out, uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = code >= 0x10000 ? 3 : code >= 0x800 ? 2 : code >= 0x80;
    buf_add_char(out, (char)(leads[more] | code >> 6 * more));
    while (more--)
        buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static void decode_utf16(const unsigned char *bytes, size_t length, bool big, struct buf *out)
{
    uint32_t high = 0;
    for (size_t at = 0; at + 1 < length; at += 2) {
        uint32_t unit = (uint32_t)bytes[at + !big] << 8 | bytes[at + big];
        bool is_high = (unit & 0xfc00) == 0xd800;
        if (high && (unit & 0xfc00) == 0xdc00)
            add_utf8(out, 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)));
        else if (!is_high)
            add_utf8(out, unit);
        high = is_high ? unit : 0;
    }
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
        decode_utf16((const unsigned char *)bytes, length, big, &decoded);
        bytes = buf_str(&decoded);
        length = decoded.len;
    }
    for (size_t at = 0; at < length;)
        at += add_replaced(out, bytes + at, length - at);
}
