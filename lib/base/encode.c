#include "base/base.h"

#include <ctype.h>
#include <sodium.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_alnum_or(char c, const char *others)
{
    return isalnum((unsigned char)c) || strchr(others, c);
}

void buf_add_shell_word(struct buf *out, const char *text)
{
    bool plain = *text != '\0';
    for (const char *at = text; *at; at++)
        plain = plain && is_alnum_or(*at, "_@%+:,./-");
    if (plain) {
        buf_add(out, text);
        return;
    }
    buf_add_char(out, '\'');
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            buf_add(out, "'\\''");
        else
            buf_add_char(out, *at);
    }
    buf_add_char(out, '\'');
}

void buf_add_shell_words(struct buf *out, char *const *words)
{
    for (size_t i = 0; words[i]; i++) {
        buf_add(out, i ? " " : "");
        buf_add_shell_word(out, words[i]);
    }
}

void buf_add_urlencoded(struct buf *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (is_alnum_or(*at, "-._~"))
            buf_add_char(out, *at);
        else
            buf_addf(out, "%%%02X", (unsigned)(unsigned char)*at);
    }
}

void buf_add_git_value(struct buf *out, const char *text)
{
    buf_add_char(out, '"');
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\')
            buf_add_char(out, '\\');
        if (iscntrl((unsigned char)*at))
            buf_add_char(out, ' ');
        else
            buf_add_char(out, *at);
    }
    buf_add_char(out, '"');
}

static size_t utf8_decode(const char *bytes, size_t length, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)bytes[0];
    *code = first;
    if (first < 0x80)
        return 1;
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || size > length)
        return 0;
    *code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if (((unsigned char)bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | ((unsigned char)bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[size] || *code > 0x10ffff || surrogate ? 0 : size;
}

size_t utf8_length(const char *bytes, size_t length)
{
    uint32_t code;
    return length ? utf8_decode(bytes, length, &code) : 0;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool direction = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return !control && !direction;
}

static void add_printable(struct buf *out, const char *bytes, size_t length, bool lines)
{
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = utf8_decode(bytes + at, length - at, &code);
        if (size && (is_printable(code) || (lines && (code == '\n' || code == '\t')))) {
            buf_add_bytes(out, bytes + at, size);
            at += size;
        } else {
            buf_addf(out, "\\x%02x", (unsigned)(unsigned char)bytes[at++]);
        }
    }
}

void buf_add_printable(struct buf *out, const char *bytes, size_t length)
{
    add_printable(out, bytes, length, false);
}

void buf_add_printable_lines(struct buf *out, const char *bytes, size_t length)
{
    add_printable(out, bytes, length, true);
}

/* More backticks than any run in the text, and no fewer than `least`. */
static void add_fence(struct buf *out, const char *bytes, size_t length, size_t least)
{
    size_t size = least, run = 0;
    for (size_t i = 0; i < length; i++) {
        run = bytes[i] == '`' ? run + 1 : 0;
        if (run >= size)
            size = run + 1;
    }
    while (size--)
        buf_add_char(out, '`');
}

void buf_add_markdown_span(struct buf *out, const char *text)
{
    size_t length = strlen(text);
    const char *padding = !length || strchr(text, '`') ? " " : "";
    add_fence(out, text, length, 1);
    buf_add(out, padding);
    buf_add_printable(out, text, length);
    buf_add(out, padding);
    add_fence(out, text, length, 1);
}

void buf_add_markdown_block(struct buf *out, const char *bytes, size_t length)
{
    add_fence(out, bytes, length, 3);
    buf_add(out, "text\n");
    buf_add_printable_lines(out, bytes, length);
    if (length && bytes[length - 1] != '\n')
        buf_add_char(out, '\n');
    add_fence(out, bytes, length, 3);
    buf_add_char(out, '\n');
}

bool style_is_wanted(int fd)
{
    const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return !(refused && *refused) && terminal && *terminal && !str_eq(terminal, "dumb") &&
           isatty(fd);
}

void buf_add_styled(struct buf *out, int fd, enum style style, const char *text)
{
    static const int codes[] = {
        [STYLE_BOLD] = 1, [STYLE_GOOD] = 32, [STYLE_WARNING] = 33, [STYLE_BAD] = 31};
    bool styled = style != STYLE_PLAIN && style_is_wanted(fd);
    if (styled)
        buf_addf(out, "\033[%dm", codes[style]);
    buf_add_printable(out, text, strlen(text));
    if (styled)
        buf_add(out, "\033[0m");
}

bool buf_add_base64_decoded(struct buf *out, const char *text)
{
    size_t length = strlen(text);
    OWNED unsigned char *bytes = mem_alloc(length + 1);
    if (sodium_base642bin(bytes, length, text, length, NULL, &length, NULL,
                          sodium_base64_VARIANT_ORIGINAL))
        return false;
    buf_add_bytes(out, bytes, length);
    return true;
}

void buf_add_base64(struct buf *out, const char *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    OWNED char *text = mem_alloc(size);
    buf_add(out, sodium_bin2base64(text, size, (const unsigned char *)bytes, length,
                                   sodium_base64_VARIANT_ORIGINAL));
    mem_wipe(text, size);
}
