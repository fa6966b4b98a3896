#include "redact/spans.h"

#include "base/mem.h"

#include <stdbool.h>
#include <stdlib.h>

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
