#include "redact/scan.h"

#include "base/mem.h"
#include "redact/blocks.h"

#include <stdlib.h>

enum {
    TRIGGER_BATCH = 512,
    UNROLLED = 8
};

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
    shapes_register(scan);
    assignments_register(scan);
    nearby_register(scan);
    blocks_register(scan);
    files_register(scan);
    urls_register(scan);
    commands_register(scan);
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
    if (!from)
        files_read_line(scan);
    if (scan->carry.key_lines_left)
        pem_continue(scan, from);
    size_t last = scan->text.len > 3 ? scan->text.len - 3 : 0;
    find_triggers(scan, from, to < last ? to : last);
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
