/* NAME.diff: a line for each side of each change, and a hunk where a file's text differs. */
#include "entrypoint/autosave/report.h"

#include "base/encode.h"

#include <stdint.h>
#include <string.h>

enum {
    CONTEXT = 3,
    CELLS_MAX = 1 << 22, /* past this, the lines that differ are shown as one replacement */
};

struct span {
    char *const *lines;
    size_t count;
};

/* Each line keeps its newline, so that gaining or losing the last one is a difference. */
static void split_lines(const char *text, struct strs *lines)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        length += text[length] == '\n';
        strs_keep(lines, str_ndup(text, length));
        text += length;
    }
}

static void add_line(struct buf *out, char sign, const char *line)
{
    buf_add_char(out, sign);
    buf_add_printable_lines(out, line, strlen(line));
    if (!str_ends(line, "\n"))
        buf_add(out, "\n\\ No newline at end of file\n");
}

/* For each pair of positions, the length of the longest common subsequence from there on. */
static uint16_t *common_lengths(struct span old, struct span now)
{
    size_t width = now.count + 1;
    if (old.count + 1 > CELLS_MAX / width)
        return NULL;
    uint16_t *table = mem_alloc((old.count + 1) * width * sizeof *table);
    for (size_t i = old.count; i--;) {
        for (size_t j = now.count; j--;) {
            uint16_t *cell = &table[i * width + j];
            uint16_t skipping = cell[width] > cell[1] ? cell[width] : cell[1];
            *cell = str_eq(old.lines[i], now.lines[j]) ? (uint16_t)(cell[width + 1] + 1) : skipping;
        }
    }
    return table;
}

static void add_edits(struct buf *out, struct span old, struct span now)
{
    OWNED uint16_t *table = common_lengths(old, now);
    size_t width = now.count + 1;
    for (size_t i = 0, j = 0; i < old.count || j < now.count;) {
        bool both = i < old.count && j < now.count;
        if (both && str_eq(old.lines[i], now.lines[j])) {
            add_line(out, ' ', old.lines[i++]);
            j++;
        } else if (both ? !table || table[(i + 1) * width + j] >= table[i * width + j + 1]
                        : i < old.count) {
            add_line(out, '-', old.lines[i++]);
        } else {
            add_line(out, '+', now.lines[j++]);
        }
    }
}

static void add_hunk(struct buf *out, const char *before, const char *after)
{
    OWNED_STRS struct strs old = {0};
    OWNED_STRS struct strs now = {0};
    split_lines(before, &old);
    split_lines(after, &now);
    size_t shorter = old.count < now.count ? old.count : now.count, head = 0, tail = 0;
    while (head < shorter && str_eq(old.items[head], now.items[head]))
        head++;
    while (head + tail < shorter &&
           str_eq(old.items[old.count - 1 - tail], now.items[now.count - 1 - tail]))
        tail++;
    head = head > CONTEXT ? head - CONTEXT : 0;
    tail = tail > CONTEXT ? tail - CONTEXT : 0;
    struct span from = {head ? old.items + head : old.items, old.count - head - tail};
    struct span to = {head ? now.items + head : now.items, now.count - head - tail};
    buf_addf(out, "@@ -%zu,%zu +%zu,%zu @@\n", head + (from.count > 0), from.count,
             head + (to.count > 0), to.count);
    add_edits(out, from, to);
}

static void add_side(struct buf *out, const char *sign, const struct kind *kind,
                     const struct item *item)
{
    buf_add(out, sign);
    if (item)
        report_add_item(out, kind, item);
    else
        buf_add(out, "/dev/null");
    buf_add_char(out, '\n');
}

void diff_write(const struct report *report, const struct section *section, struct buf *out)
{
    OWNED_BUF struct buf plain = {0};
    OWNED_BUF struct buf hunks = {0};
    for (size_t i = 0; i < section->changes.count; i++) {
        const struct change *change = &section->changes.items[i];
        const char *before = change->before ? change->before->text : "";
        const char *after = change->after ? change->after->text : "";
        if (!str_eq(before, after)) {
            add_side(&hunks, "\n--- ", section->kind, change->before);
            add_side(&hunks, "+++ ", section->kind, change->after);
            add_hunk(&hunks, before, after);
        }
        if (change->before)
            add_side(&plain, "-", section->kind, change->before);
        if (change->after)
            add_side(&plain, "+", section->kind, change->after);
    }
    buf_add(&plain, buf_str(&hunks));
    (void)report_redact(report, buf_str(&plain), out);
}
