/* Finds the exact values that the caller has named, as they are and encoded. */
#include "redact/scan.h"

#include <sodium.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    SHORTEST = 8,
    LONGEST_PIECE = 128,
    /* Base64 is found by any stretch of this length, so wrapping and truncation do not hide it. */
    BASE64_PIECE = 12,
    /* The text is probed at a stride that leaves a whole probe inside every piece. */
    PROBE = 4,
    LONGEST_STRIDE = BASE64_PIECE - PROBE + 1,
    FILTER_BITS = 16,
    BUCKET_BITS = 11,
    PIECE_BATCH = 1024,
};

struct piece {
    size_t offset;
    uint32_t next; /* in its bucket, counted from 1 */
    uint8_t length;
    bool is_base64;
};

struct known_index {
    uint32_t filter[(1 << FILTER_BITS) / 32];
    uint32_t buckets[1 << BUCKET_BITS];
};

static inline size_t hash(const char *bytes, size_t length, unsigned bits)
{
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    return (size_t)((word * 0x9e3779b97f4a7c15U) >> (64 - bits));
}

/* The longest piece that the text starts with, or NULL. */
static const struct piece *find_piece(const struct known *known, struct text text)
{
    const struct piece *best = NULL;
    if (text.len < SHORTEST)
        return NULL;
    for (uint32_t next = known->index->buckets[hash(text.bytes, SHORTEST, BUCKET_BITS)]; next;) {
        const struct piece *piece = &known->pieces[next - 1];
        if (piece->length <= text.len && (!best || piece->length > best->length) &&
            memcmp(text.bytes, known->forms.data + piece->offset, piece->length) == 0)
            best = piece;
        next = piece->next;
    }
    return best;
}

static void add_piece(struct known *known, size_t offset, size_t length, bool is_base64)
{
    const char *bytes = known->forms.data + offset;
    const struct piece *same = find_piece(known, (struct text){bytes, length});
    if (same && same->length == length)
        return;
    if (known->count % PIECE_BATCH == 0)
        known->pieces = mem_resize(known->pieces, known->count + PIECE_BATCH, sizeof *same);
    uint32_t *bucket = &known->index->buckets[hash(bytes, SHORTEST, BUCKET_BITS)];
    known->pieces[known->count++] = (struct piece){offset, *bucket, (uint8_t)length, is_base64};
    *bucket = (uint32_t)known->count;
    size_t stride = length < BASE64_PIECE ? length - PROBE + 1 : LONGEST_STRIDE;
    if (!known->stride || stride < known->stride)
        known->stride = stride;
    for (size_t i = 0; i < stride; i++) {
        size_t slot = hash(bytes + i, PROBE, FILTER_BITS);
        known->index->filter[slot / 32] |= 1U << slot % 32;
    }
}

/* Cuts the form that was appended at `start` into pieces, of which the last ends where it ends. */
static void index_form(struct known *known, size_t start, bool is_base64)
{
    size_t end = known->forms.len;
    size_t length = is_base64 ? BASE64_PIECE : LONGEST_PIECE;
    if (end - start < SHORTEST)
        return;
    if (length > end - start)
        length = end - start;
    for (size_t at = start; at + length < end; at += is_base64 ? 1 : length)
        add_piece(known, at, length, is_base64);
    add_piece(known, end - length, length, is_base64);
}

/* Adds only the base64 digits that depend on the secret alone, when it starts `offset` bytes into a
 * group of three. */
static void add_base64(struct known *known, struct text secret, size_t offset, int variant)
{
    OWNED_BUF struct buf bytes = {0};
    buf_add_bytes(&bytes, "\0\0", offset);
    buf_add_bytes(&bytes, secret.bytes, secret.len);
    size_t size = sodium_base64_encoded_len(bytes.len, variant);
    OWNED char *digits = mem_alloc(size);
    sodium_bin2base64(digits, size, (const unsigned char *)bytes.data, bytes.len, variant);
    size_t first = (offset * 8 + 5) / 6;
    size_t start = known->forms.len;
    buf_add_bytes(&known->forms, digits + first, bytes.len * 8 / 6 - first);
    mem_wipe(digits, size);
    index_form(known, start, true);
}

/* With each byte of `special` spelt as the same item of `encodings`. */
static void add_encoding(struct known *known, struct text secret, const char *special,
                         const char *const *encodings)
{
    size_t start = known->forms.len;
    for (size_t i = 0; i < secret.len; i++) {
        if (is_one_of(secret.bytes[i], special))
            buf_add(&known->forms, encodings[strchr(special, secret.bytes[i]) - special]);
        else
            buf_add_char(&known->forms, secret.bytes[i]);
    }
    index_form(known, start, false);
}

static bool is_space(char c)
{
    return is_blank(c) || c == '\r' || c == '\n';
}

/* The filter sees one line at a time. */
static void add_lines(struct known *known, struct text secret)
{
    static const char *const IN_FORM[] = {"+"};
    static const char *const IN_SHELL[] = {"'\\''"};
    for (size_t at = 0; (at = text_skip(secret, at, is_space)) < secret.len;) {
        size_t end = text_find(secret, at, "\n");
        struct text line = text_slice(secret, at, text_skip_back(secret, end, is_space, end));
        add_encoding(known, line, "", NULL);
        add_encoding(known, line, " ", IN_FORM);
        add_encoding(known, line, "'", IN_SHELL);
        at = end;
    }
}

void known_add(struct known *known, struct text secret)
{
    static const char *const IN_JSON[] = {"\\\"", "\\\\", "\\n", "\\r", "\\t"};

    /* A part of the marker would be found in every marker. */
    if (secret.len < SHORTEST || text_in(secret, "redacted [redacted redacted] [redacted]"))
        return;
    if (!known->index)
        known->index = mem_alloc(sizeof *known->index);
    known->decoded.kind = VIEW_PERCENT;
    add_lines(known, secret);
    add_encoding(known, secret, "\"\\\n\r\t", IN_JSON);

    for (size_t offset = 0; offset < 3; offset++) {
        add_base64(known, secret, offset, sodium_base64_VARIANT_ORIGINAL);
        add_base64(known, secret, offset, sodium_base64_VARIANT_URLSAFE);
    }
}

static bool is_padding(char c)
{
    return c == '=';
}

/* The digits on either side hold a few of the secret's bits. */
static struct span widen(struct text text, struct span span)
{
    if (is_alnum(text_at(text, span.start - 1)) && text_at(text, span.start - 2) != '\\')
        span.start--;
    if (is_base64(text_at(text, span.end)) || is_base64url(text_at(text, span.end)))
        span.end++;
    span.end = text_skip(text_slice(text, 0, span.end + 2), span.end, is_padding);
    return span;
}

static void find_in_view(const struct known *known, const struct view *view, struct spans *hidden)
{
    struct text text = view->text;
    size_t stride = known->stride;
    for (size_t probe = 0; probe + PROBE <= text.len; probe += stride) {
        size_t slot = hash(text.bytes + probe, PROBE, FILTER_BITS);
        if (!(known->index->filter[slot / 32] >> slot % 32 & 1))
            continue;
        for (size_t at = probe ? probe - stride + 1 : 0; at <= probe; at++) {
            const struct piece *piece = find_piece(known, text_slice(text, at, text.len));
            if (!piece)
                continue;
            struct span span = {at, at + piece->length};
            span = view_to_source(view, piece->is_base64 ? widen(text, span) : span);
            spans_add(hidden, span.start, span.end);
        }
    }
}

void known_find(struct known *known, const struct view *line, struct spans *hidden)
{
    if (!known->count)
        return;
    find_in_view(known, line, hidden);
    if (line->seam_count) /* the secret itself may hold what looks like an escape */
        find_in_view(known, &(struct view){.text = line->source}, hidden);
    view_read(&known->decoded, line->source);
    if (known->decoded.seam_count)
        find_in_view(known, &known->decoded, hidden);
}

void known_free(struct known *known)
{
    buf_free(&known->forms);
    free(known->pieces);
    if (known->index)
        mem_wipe(known->index, sizeof *known->index);
    free(known->index);
    view_free(&known->decoded);
}
