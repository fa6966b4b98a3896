/* Reads a line: resolves its escapes, calls the rules, and collects what they hide. */
#include "redact/scan.h"

#include <stdlib.h>

enum {
    LONGEST_COLOUR = 48,
    SHORTEST_ESCAPE = 2,
    TRIGGER_BATCH = 512,
    UNROLLED = 8,
};

static bool absorb(struct span *span, struct span next)
{
    if (next.start < span->start || next.start > span->end)
        return false;
    if (next.end > span->end)
        span->end = next.end;
    return true;
}

void spans_add(struct spans *spans, size_t start, size_t end)
{
    struct span span = {start, end};
    if (start >= end || (spans->count && absorb(&spans->items[spans->count - 1], span)))
        return;
    if (spans->count == spans->room) {
        spans->room = spans->room ? spans->room * 2 : 16;
        spans->items = mem_resize(spans->items, spans->room, sizeof span);
    }
    spans->items[spans->count++] = span;
}

static int by_start(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void spans_merge(struct spans *spans)
{
    if (spans->count < 2)
        return;
    qsort(spans->items, spans->count, sizeof *spans->items, by_start);
    size_t last = 0;
    for (size_t i = 1; i < spans->count; i++)
        if (!absorb(&spans->items[last], spans->items[i]))
            spans->items[++last] = spans->items[i];
    spans->count = last + 1;
}

void spans_drop(struct spans *spans, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < spans->count; i++) {
        struct span span = spans->items[i];
        size_t start = span.start > length ? span.start - length : 0;
        if (span.end > length)
            spans->items[kept++] = (struct span){start, span.end - length};
    }
    spans->count = kept;
}

void spans_free(struct spans *spans)
{
    free(spans->items);
    *spans = (struct spans){0};
}

/* The place just after an escape, in both texts. */
struct offset_pair {
    size_t in_view;
    size_t in_source;
};

struct escape {
    size_t length; /* 0 if there is none */
    int byte;      /* what it stands for, or -1 for nothing */
};

static size_t skip_introducer(struct text text, size_t at)
{
    static const char INTRODUCERS[][7] = {"\x1b", "\\u001b", "\\x1b", "\\033", "\\e"};
    for (size_t i = 0; i < COUNT(INTRODUCERS); i++)
        if (text_has_folded(text, at, INTRODUCERS[i]))
            return at + strlen(INTRODUCERS[i]);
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
static struct offset_pair advance(struct view *view, struct offset_pair last, size_t at,
                                  struct escape escape)
{
    make_room(view);
    memcpy(view->copy + last.in_view, view->source.bytes + last.in_source, at - last.in_source);
    struct offset_pair next = {last.in_view + at - last.in_source, at + escape.length};
    if (escape.byte >= 0)
        view->copy[next.in_view++] = (char)escape.byte;
    return next;
}

static void resolve(struct view *view, char lead, size_t next_lead, size_t next_colour)
{
    struct text source = view->source;
    struct offset_pair last = {0, 0};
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
static struct offset_pair seam_before(const struct view *view, size_t at, bool in_source)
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
    return low ? view->seams[low - 1] : (struct offset_pair){0, 0};
}

static size_t source_offset(const struct view *view, size_t at)
{
    struct offset_pair seam = seam_before(view, at, false);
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

static size_t view_from_source(const struct view *view, size_t at)
{
    if (at >= view->source.len)
        return view->text.len;
    struct offset_pair seam = seam_before(view, at, true);
    size_t offset = seam.in_view + at - seam.in_source;
    return offset < view->text.len ? offset : view->text.len;
}

static bool view_follows_escape(const struct view *view, size_t at)
{
    return view->seam_count && seam_before(view, at, false).in_view == at;
}

struct trigger {
    scan_rule *rule;
    const void *row;
    uint64_t resume;
    uint32_t head;
    uint32_t mask;
    uint16_t next;  /* in its bucket, counted from 1 */
    uint8_t offset; /* of the head in what was registered */
};

/* Four bytes in the machine's order. Masks are made the same way, so the order does not matter. */
static inline uint32_t load(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint32_t hash(uint32_t word, unsigned bits)
{
    return (word * 0x9e3779b1U) >> (32 - bits);
}

/* The fourth byte gives three bits only, so that a start of three bytes needs just eight slots.
 * The top bits choose a word of the filter, and the bottom bits a bit in it. */
static inline uint32_t filter_slot(const char *bytes)
{
    return hash(load(bytes) & load("\xdf\xdf\xdf\x07"), 32);
}

static inline uint32_t bucket_of(const char *bytes)
{
    return hash(load(bytes) & load("\xdf\xdf\xdf"), SCAN_BUCKET_BITS);
}

/* Bytes around punctuation are rarer than the start of a word: "256~" rather than "sha2". */
static uint8_t rare_offset(const char *literal)
{
    struct text text = {literal, strlen(literal)};
    size_t mark = text_skip(text, 0, is_alnum);
    if (mark < 3 || mark == text.len)
        return 0;
    return (uint8_t)(mark + 1 < text.len ? mark - 2 : mark - 3);
}

void scan_register(struct scan *scan, const char *literal, scan_rule *rule, const void *row)
{
    uint8_t offset = rare_offset(literal);
    const char *start = literal + offset;
    if (scan->trigger_count % TRIGGER_BATCH == 0)
        scan->triggers = mem_resize(scan->triggers, (size_t)scan->trigger_count + TRIGGER_BATCH,
                                    sizeof *scan->triggers);
    uint32_t mask = load(start[3] ? "\xdf\xdf\xdf\xdf" : "\xdf\xdf\xdf");
    uint16_t *bucket = &scan->buckets[bucket_of(start)];
    scan->triggers[scan->trigger_count++] =
        (struct trigger){rule, row, 0, load(start) & mask, mask, *bucket, offset};
    *bucket = scan->trigger_count;

    char head[4] = {start[0], start[1], start[2], start[3]};
    for (int variants = start[3] ? 1 : 8; variants; variants--, head[3]++) {
        uint32_t slot = filter_slot(head);
        scan->filter[slot >> (32 - SCAN_FILTER_BITS)] |= 1U << slot % 32;
    }
}

void scan_init(struct scan *scan, struct spans *hidden)
{
    scan->view.kind = VIEW_PLAIN;
    scan->hidden = hidden;
    vendors_register(scan);
    assignments_register(scan);
    random_register(scan);
    syntax_register(scan);
    pem_register(scan);
}

void scan_free(struct scan *scan)
{
    view_free(&scan->view);
    free(scan->triggers);
}

/* Kept out of line, so that the loop that calls it stays in registers. */
__attribute__((noinline)) static void run_rules(struct scan *scan, size_t at)
{
    const char *bytes = scan->text.bytes + at;
    for (uint16_t next = scan->buckets[bucket_of(bytes)]; next;) {
        struct trigger *trigger = &scan->triggers[next - 1];
        size_t start = at - trigger->offset;
        if ((load(bytes) & trigger->mask) == trigger->head && start <= at &&
            scan->origin + start >= trigger->resume)
            trigger->resume = scan->origin + trigger->rule(scan, start, trigger->row);
        next = trigger->next;
    }
}

static inline bool may_trigger(const struct scan *scan, const char *bytes)
{
    uint32_t slot = filter_slot(bytes);
    return __builtin_expect(scan->filter[slot >> (32 - SCAN_FILTER_BITS)] >> slot % 32 & 1, 0);
}

static void find_triggers(struct scan *scan, size_t from, size_t to)
{
    const char *bytes = scan->text.bytes;
    size_t at = from;
    for (; at + UNROLLED <= to; at += UNROLLED) {
#pragma GCC unroll 8
        for (size_t i = 0; i < UNROLLED; i++)
            if (may_trigger(scan, bytes + at + i))
                run_rules(scan, at + i);
    }
    for (; at < to; at++)
        if (may_trigger(scan, bytes + at))
            run_rules(scan, at);
}

void scan_line(struct scan *scan, struct text line, struct span part)
{
    view_read(&scan->view, line);
    scan->text = scan->view.text;
    size_t from = part.start ? view_from_source(&scan->view, part.start) : 0;
    size_t to = view_from_source(&scan->view, part.end);
    if (!from && scan->carry.block.kind)
        blocks_continue(scan);
    if (!from) {
        syntax_read_line(scan);
        random_start_line(scan);
    }
    if (scan->carry.key_lines_left)
        pem_continue(scan, from);
    size_t last = scan->text.len > 3 ? scan->text.len - 3 : 0;
    find_triggers(scan, from, to < last ? to : last);
    random_find_words(scan, from, to);
    scan->origin += scan->text.len + SCAN_BEHIND;
}

void scan_hide(struct scan *scan, struct span span)
{
    span = view_to_source(&scan->view, span);
    spans_add(scan->hidden, span.start, span.end);
}

bool scan_word_starts(const struct scan *scan, size_t at)
{
    return text_word_starts(scan->text, at) || view_follows_escape(&scan->view, at);
}
