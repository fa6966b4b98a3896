#include "entrypoint/autosave/kind.h"

#include <string.h>

const struct kind *const kinds[] = {
    &kind_apt, &kind_pip, &kind_npm, &kind_cargo, &kind_bin, &kind_variables,
};
const size_t kind_count = COUNT(kinds);

bool kind_snapshot(const struct kind *kind, const struct autosave *autosave, struct items *items,
                   struct err *err)
{
    if (!kind->snapshot(autosave, items, err))
        return false;
    items_sort_unique(items);
    return !items->overflowed || err_set(err, "there are more than %d", ITEMS_MAX);
}

void kind_trace(const struct kind *kind, const struct autosave *autosave, struct changes *changes)
{
    OWNED_ITEMS struct items origins = {0};
    if (!kind->origins || !changes->count)
        return;
    kind->origins(autosave, &origins);
    items_sort_unique(&origins);
    for (size_t i = 0; i < changes->count; i++) {
        struct item *item = changes->items[i].after;
        const struct item *found = item ? items_find(&origins, item->version, item->name) : NULL;
        if (found && !*item->origin)
            item->origin = pool_fmt(&changes->after.strings, "%s", found->origin);
    }
}

void command_add(struct strs *command, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        strs_keep(command, str_ndup(words, length));
        words += length + strspn(words + length, " ");
    }
}
