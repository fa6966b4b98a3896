#include "redact/view.h"

#include "base/mem.h"

#include <stdlib.h>

enum {
    LONGEST_COLOUR = 48,
    SHORTEST_ESCAPE = 2
};

/* The place just after an escape, in both texts. */
struct seam {
    size_t in_view;
    size_t in_source;
};

struct escape {
    size_t length; /* 0 if there is none */
    int byte;      /* what it stands for, or -1 for nothing */
};

static size_t skip_introducer(struct text text, size_t at)
{
    static const char SECRET_ENCODINGS[][7] = {"\x1b", "\\u001b", "\\x1b", "\\033", "\\e"};
    for (size_t i = 0; i < COUNT(SECRET_ENCODINGS); i++)
        if (text_has_folded(text, at, SECRET_ENCODINGS[i]))
            return at + strlen(SECRET_ENCODINGS[i]);
    return at;
}

static bool is_parameter(char c)
{
    return is_digit(c) || c == ';' || c == ':';
}

size_t view_colour_length(struct text text, size_t at)
{
    size_t end = text_at(text, at) == '\x1b' ? at + 1 : skip_introducer(text, at);
    if (end == at)
        return 0;
    if (text_has(text, end, "(B")) /* part of what `tput sgr0` writes */
        return end + 2 - at;
    if (text_at(text, end) != '[')
        return 0;
    end = text_skip(text_slice(text, 0, at + LONGEST_COLOUR), end + 1, is_parameter);
    char final = text_at(text, end);
    return final == 'm' || final == 'K' || final == 'G' ? end + 1 - at : 0;
}

static int hex_byte(struct text text, size_t at)
{
    int byte = 0;
    for (size_t i = at; i < at + 2; i++) {
        char c = to_lower(text_at(text, i));
        if (!is_hex(c))
            return -1;
        byte = byte * 16 + (is_digit(c) ? c - '0' : c - 'a' + 10);
    }
    return byte;
}

static struct escape escape_at(const struct view *view, size_t at)
{
    struct text text = view->source;
    if (view->kind == VIEW_PERCENT) {
        int byte = text_at(text, at) == '%' ? hex_byte(text, at + 1) : -1;
        return (struct escape){byte < 0 ? 0 : 3, byte};
    }
    if (text_has(text, at, "\\/"))
        return (struct escape){2, '/'};
    int byte = text_has(text, at, "\\u00") ? hex_byte(text, at + 4) : -1;
    if (byte >= ' ' && byte <= '~')
        return (struct escape){6, byte};
    return (struct escape){view_colour_length(text, at), -1};
}

static size_t find_byte(struct text text, size_t from, char byte)
{
    const char *found = memchr(text.bytes + from, byte, text.len - from);
    return found ? (size_t)(found - text.bytes) : text.len;
}

static void make_room(struct view *view)
{
    if (view->room >= view->source.len)
        return;
    view_free(view);
    view->room = 2 * view->source.len;
    view->copy = mem_resize(NULL, view->room, 1);
    view->seams = mem_resize(NULL, view->room / SHORTEST_ESCAPE, sizeof *view->seams);
}

/* Copies the source from the last seam up to an escape, and then what the escape stands for. */
static struct seam advance(struct view *view, struct seam last, size_t at, struct escape escape)
{
    make_room(view);
    memcpy(view->copy + last.in_view, view->source.bytes + last.in_source, at - last.in_source);
    struct seam next = {last.in_view + at - last.in_source, at + escape.length};
    if (escape.byte >= 0)
        view->copy[next.in_view++] = (char)escape.byte;
    return next;
}

static void resolve(struct view *view, char lead, size_t next_lead, size_t next_colour)
{
    struct text source = view->source;
    struct seam last = {0, 0};
    while (next_lead < source.len || next_colour < source.len) {
        size_t at = next_lead < next_colour ? next_lead : next_colour;
        struct escape escape = escape_at(view, at);
        if (escape.length) {
            last = advance(view, last, at, escape);
            view->seams[view->seam_count++] = last;
        }
        if (at == next_lead)
            next_lead = find_byte(source, at + 1, lead);
        else
            next_colour = find_byte(source, at + 1, '\x1b');
    }
    if (view->seam_count) {
        last = advance(view, last, source.len, (struct escape){0, -1});
        view->text = (struct text){view->copy, last.in_view};
    }
}

void view_read(struct view *view, struct text source)
{
    view->source = view->text = source;
    view->seam_count = 0;
    char lead = view->kind == VIEW_PERCENT ? '%' : '\\';
    size_t next_lead = find_byte(source, 0, lead);
    size_t next_colour = view->kind == VIEW_PERCENT ? source.len : find_byte(source, 0, '\x1b');
    if (next_lead < source.len || next_colour < source.len)
        resolve(view, lead, next_lead, next_colour);
}

void view_free(struct view *view)
{
    mem_wipe(view->copy, view->room);
    free(view->copy);
    free(view->seams);
    view->copy = NULL;
    view->seams = NULL;
    view->room = 0;
}

/* The last seam at or before an offset of either text. */
static struct seam seam_before(const struct view *view, size_t at, bool in_source)
{
    size_t low = 0;
    size_t high = view->seam_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((in_source ? view->seams[middle].in_source : view->seams[middle].in_view) <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? view->seams[low - 1] : (struct seam){0, 0};
}

static size_t source_offset(const struct view *view, size_t at)
{
    struct seam seam = seam_before(view, at, false);
    return seam.in_source + at - seam.in_view;
}

struct span view_to_source(const struct view *view, struct span span)
{
    if (!view->seam_count || span.start >= span.end)
        return span;
    size_t last = source_offset(view, span.end - 1);
    size_t width = escape_at(view, last).length;
    return (struct span){source_offset(view, span.start), last + (width ? width : 1)};
}

size_t view_from_source(const struct view *view, size_t at)
{
    if (at >= view->source.len)
        return view->text.len;
    struct seam seam = seam_before(view, at, true);
    size_t offset = seam.in_view + at - seam.in_source;
    return offset < view->text.len ? offset : view->text.len;
}

bool view_follows_escape(const struct view *view, size_t at)
{
    return view->seam_count && seam_before(view, at, false).in_view == at;
}
