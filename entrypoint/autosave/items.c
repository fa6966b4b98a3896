#include "entrypoint/autosave/items.h"

#include "base/strs.h"

#include <stdlib.h>
#include <string.h>

enum {
    STORED_FIELDS = ITEM_FIELDS - 1 /* the origin is traced anew at each save */
};

void items_add(struct items *list, struct item item)
{
    if (list->count == ITEMS_MAX) {
        list->overflowed = true;
        return;
    }
    for (size_t i = 0; i < ITEM_FIELDS; i++) {
        const char *field = item.fields[i];
        item.fields[i] = field && *field ? pool_keep(&list->strings, str_dup(field)) : "";
    }
    /* Doubles whenever the count is a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = mem_resize(list->items, 2 * list->count + 1, sizeof item);
    item.order = list->count;
    list->items[list->count++] = item;
}

static int by_identity(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int places = strcmp(a->location, b->location);
    return places ? places : strcmp(a->name, b->name);
}

static int by_identity_and_order(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int identity = by_identity(a, b);
    return identity ? identity : (a->order > b->order) - (a->order < b->order);
}

void items_sort_unique(struct items *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, by_identity_and_order);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct item *item = &list->items[i];
        if (!item->absent && (i + 1 == list->count || by_identity(item, item + 1) != 0))
            list->items[kept++] = *item;
    }
    list->count = kept;
}

struct item *items_find(const struct items *settled, const char *location, const char *name)
{
    struct item key = {.location = location, .name = name};
    return settled->count ? bsearch(&key, settled->items, settled->count, sizeof key, by_identity)
                          : NULL;
}

void items_free(struct items *list)
{
    free(list->items);
    pool_free(&list->strings);
    *list = (struct items){0};
}

/* Each item is a letter, then its fields with a NUL after each. */
void items_encode(const struct items *list, struct buf *out)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct item *item = &list->items[i];
        buf_add_char(out, item->dependency ? 'd' : 'a');
        for (size_t field = 0; field < STORED_FIELDS; field++)
            buf_add_bytes(out, item->fields[field], strlen(item->fields[field]) + 1);
    }
}

bool items_decode(const struct buf *encoded, struct items *list)
{
    size_t at = 0;
    while (at < encoded->len) {
        struct item item = {.dependency = encoded->data[at++] == 'd'};
        for (size_t field = 0; field < STORED_FIELDS; field++) {
            if (at >= encoded->len)
                return false;
            item.fields[field] = encoded->data + at;
            at += strlen(item.fields[field]) + 1;
        }
        items_add(list, item);
    }
    items_sort_unique(list);
    return at == encoded->len;
}

/* The fingerprint speaks for the text, which a snapshot may have had no room for. */
static bool differ(const struct item *a, const struct item *b)
{
    return a->dependency != b->dependency || !str_eq(a->version, b->version) ||
           !str_eq(a->detail, b->detail) || !str_eq(a->source, b->source) ||
           !str_eq(a->fingerprint, b->fingerprint);
}

void changes_find(struct changes *changes)
{
    const struct items *before = &changes->before, *after = &changes->after;
    changes->items = mem_resize(NULL, before->count + after->count + 1, sizeof *changes->items);
    for (size_t was = 0, now = 0; was < before->count || now < after->count;) {
        int order = was == before->count  ? 1
                    : now == after->count ? -1
                                          : by_identity(&before->items[was], &after->items[now]);
        struct change change = {
            .before = order <= 0 ? &before->items[was++] : NULL,
            .after = order >= 0 ? &after->items[now++] : NULL,
        };
        if (order != 0 || differ(change.before, change.after))
            changes->items[changes->count++] = change;
    }
}

const struct item *change_subject(const struct change *change)
{
    return change->after ? change->after : change->before;
}

void changes_free(struct changes *changes)
{
    free(changes->items);
    items_free(&changes->before);
    items_free(&changes->after);
    *changes = (struct changes){0};
}
