/* Cuts the stream into lines, and an overlong line into overlapping windows. The cuts depend only
 * on the content, and so does the result. */
#include "redact/redact.h"

#include "redact/scan.h"

#include <stdlib.h>

enum {
    MOST_ROUNDS = 4,
    WINDOW = 128 * 1024,
    AHEAD = 16 * 1024, /* what a rule can count on seeing: room for the largest RSA key */
};

struct redactor {
    struct buf held;     /* the line so far */
    struct spans hidden; /* in the line or window at hand */
    /* What the previous window of this line left behind. */
    size_t scanned;
    bool marker_written; /* for the span that this window starts in */
    bool span_open;      /* the last span reached that window's end, and may go on */

    struct known known;
    struct scan scan;
};

struct redactor *redactor_new(void)
{
    struct redactor *redactor = mem_alloc(sizeof *redactor);
    scan_init(&redactor->scan, &redactor->hidden);
    return redactor;
}

void redactor_free(struct redactor **redactor)
{
    if (!*redactor)
        return;
    buf_free(&(*redactor)->held);
    spans_free(&(*redactor)->hidden);
    known_free(&(*redactor)->known);
    scan_free(&(*redactor)->scan);
    free(*redactor);
    *redactor = NULL;
}

void redactor_add_secret(struct redactor *redactor, const char *secret, size_t length)
{
    known_add(&redactor->known, (struct text){secret, length});
}

static bool continues_secret(char c)
{
    return is_visible(c) && !is_quote(c);
}

static void find_secrets(struct redactor *redactor, struct text line, size_t limit)
{
    if (redactor->span_open) {
        struct span *last = &redactor->hidden.items[redactor->hidden.count - 1];
        last->end = text_skip(line, last->end, continues_secret);
    }
    scan_line(&redactor->scan, line, (struct span){redactor->scanned, limit});
    known_find(&redactor->known, &redactor->scan.view, &redactor->hidden);
    spans_merge(&redactor->hidden);
}

/* A colour that ends inside a secret must still end. */
static void copy_colours(struct text secret, struct buf *out)
{
    for (size_t at = 0; (at = text_find(secret, at, "\x1b")) < secret.len; at++)
        buf_add_bytes(out, secret.bytes + at, view_colour_length(secret, at));
}

static void write_line(struct redactor *redactor, struct text line, struct buf *out)
{
    size_t done = 0;
    for (size_t i = 0; i < redactor->hidden.count; i++) {
        struct span span = redactor->hidden.items[i];
        if (span.start >= line.len)
            break;
        buf_add_bytes(out, line.bytes + done, span.start - done);
        if (span.start || !redactor->marker_written)
            buf_add(out, REDACTED);
        copy_colours(text_slice(line, span.start, span.end), out);
        done = span.end;
    }
    redactor->marker_written = done > line.len;
    if (done < line.len)
        buf_add_bytes(out, line.bytes + done, line.len - done);
}

/* Taking a secret out of a garbled line can change how the rest of it reads. So the result is
 * filtered again, until a second run of the filter would find nothing. */
static void write_settled(struct redactor *redactor, struct text line, struct line_state before,
                          struct buf *out)
{
    struct line_state after = redactor->scan.carry;
    OWNED_BUF struct buf result = {0};
    for (int round = 0; round < MOST_ROUNDS && redactor->hidden.count; round++) {
        struct buf next = {0};
        write_line(redactor, line, &next);
        buf_free(&result);
        result = next;
        line = (struct text){result.data, result.len};
        redactor->hidden.count = 0;
        redactor->scan.carry = before;
        find_secrets(redactor, line, line.len);
    }
    write_line(redactor, line, out);
    /* Columns are those of the result. Only a key's rows must be told from the line as it was. */
    redactor->scan.carry.key_lines_left = after.key_lines_left;
    redactor->scan.carry.key_in_diff = after.key_in_diff;
    redactor->scan.carry.key_row_above = after.key_row_above;
    redactor->scan.carry.key_margin = after.key_margin;
}

static void end_line(struct redactor *redactor, struct text line, struct buf *out)
{
    struct line_state before = redactor->scan.carry;
    find_secrets(redactor, line, line.len);
    if (redactor->hidden.count && !redactor->scanned)
        write_settled(redactor, line, before, out);
    else
        write_line(redactor, line, out);
    redactor->hidden.count = 0;
    redactor->scanned = 0;
    redactor->span_open = false;
}

static void end_held_line(struct redactor *redactor, struct buf *out)
{
    end_line(redactor, (struct text){redactor->held.data, redactor->held.len}, out);
    buf_truncate(&redactor->held, 0);
}

static void slide_window(struct redactor *redactor, struct buf *out)
{
    const size_t settled = WINDOW - AHEAD - SCAN_BEHIND;
    struct spans *hidden = &redactor->hidden;
    find_secrets(redactor, (struct text){redactor->held.data, WINDOW}, WINDOW - AHEAD);
    write_line(redactor, (struct text){redactor->held.data, settled}, out);
    redactor->span_open = hidden->count && hidden->items[hidden->count - 1].end == WINDOW;
    redactor->scanned = SCAN_BEHIND;
    spans_drop(hidden, settled);
    buf_drop(&redactor->held, settled);
}

void redactor_feed(struct redactor *redactor, const char *bytes, size_t length, struct buf *out)
{
    while (length) {
        size_t room = WINDOW - redactor->held.len;
        size_t taken = length < room ? length : room;
        const char *newline = memchr(bytes, '\n', taken);
        if (newline)
            taken = (size_t)(newline - bytes) + 1;
        if (newline && !redactor->held.len) {
            end_line(redactor, (struct text){bytes, taken}, out);
        } else {
            buf_add_bytes(&redactor->held, bytes, taken);
            if (newline)
                end_held_line(redactor, out);
            else if (redactor->held.len == WINDOW)
                slide_window(redactor, out);
        }
        bytes += taken;
        length -= taken;
    }
}

void redactor_finish(struct redactor *redactor, struct buf *out)
{
    if (redactor->held.len)
        end_held_line(redactor, out);
    redactor->scan.carry = (struct line_state){0};
}

void redact_all(struct redactor *redactor, const char *bytes, size_t length, struct buf *out)
{
    redactor_feed(redactor, bytes, length, out);
    redactor_finish(redactor, out);
}
