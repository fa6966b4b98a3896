/* The filter's output does not depend on how the input is cut, keeps every line, and is final. */
#include "redact/redact.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

enum {
    KNOWN_LENGTH = 14,
    LONG_LINE = 300000
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static bool same(const struct buf *a, const struct buf *b)
{
    return a->len == b->len && memcmp(buf_str(a), buf_str(b), a->len) == 0;
}

static size_t count_lines(const struct buf *text)
{
    size_t lines = 0;
    for (size_t i = 0; i < text->len; i++)
        lines += text->data[i] == '\n';
    return lines;
}

static void check(struct redactor *redactor, const struct buf *input, bool twice)
{
    /* Exact copies, so that a read past the end of a piece is caught. */
    OWNED char *copy = memcpy(mem_alloc(input->len), input->data, input->len);
    OWNED_BUF struct buf whole = {0};
    redact_all(redactor, copy, input->len, &whole);

    OWNED_BUF struct buf pieces = {0};
    for (size_t at = 0, size; at < input->len; at += size) {
        size = 1 + (unsigned char)input->data[at] % 37U;
        size = size < input->len - at ? size : input->len - at;
        OWNED char *piece = memcpy(mem_alloc(size), input->data + at, size);
        redactor_feed(redactor, piece, size, &pieces);
    }
    redactor_finish(redactor, &pieces);

    require(same(&whole, &pieces));
    require(count_lines(&whole) == count_lines(input));
    require(same(&whole, input) || memmem(whole.data, whole.len, "[REDACTED]", 10));
    if (twice) {
        OWNED_BUF struct buf again = {0};
        redact_all(redactor, whole.data, whole.len, &again);
        require(same(&again, &whole));
    }
}

/* Such a run is slow, so few of its mutations may be like it. */
static bool is_to_repeat(const uint8_t *bytes, size_t length)
{
    size_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += bytes[i];
    return bytes[0] == '*' && sum % 64 == 0;
}

/* An input that starts with "!" names a known value; some with "*" are repeated many times. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!length)
        return 0;
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    if (bytes[0] == '!' && length > KNOWN_LENGTH)
        redactor_add_secret(redactor, (const char *)bytes + 1, KNOWN_LENGTH);
    OWNED_BUF struct buf input = {0};
    bool repeated = is_to_repeat(bytes, length);
    do
        buf_add_bytes(&input, bytes, length);
    while (repeated && input.len < LONG_LINE);
    /* A long line is filtered only once, and a known value may hold the marker itself. */
    check(redactor, &input, input.len < LONG_LINE / 4 && bytes[0] != '!');
    return 0;
}
