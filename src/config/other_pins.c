#include "config/other_pins.h"

#include "base/fs.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

static void add_pin(struct other_pins *pins, const char *file, const char *but)
{
    struct err ignored; /* a damaged pin is reported in its own workspace */
    OWNED char *key = str_ndup(file, strcspn(file, "."));
    OWNED_JSON json_t *stored = NULL;
    if (!*key || !state_load(PIN_KIND, key, &stored, &ignored))
        return;
    const char *workspace = pool_fmt(&pins->pool, "%s", json_text_at(stored, "workspace"));
    struct pin pin = {0};
    if (str_eq(workspace, but) || !path_is_dir(workspace) || !pin_load(workspace, &pin, &ignored))
        return;
    pins->items = mem_resize(pins->items, pins->count + 1, sizeof *pins->items);
    pins->items[pins->count++] = pin;
}

void other_pins_load(const char *workspace, struct other_pins *pins)
{
    struct err ignored;
    OWNED char *state = state_folder();
    OWNED char *path = path_join(state, PIN_KIND);
    OWNED_FD int folder = dir_open(path, &ignored);
    OWNED_STRS struct strs files = {0};
    if (folder >= 0)
        (void)dir_list(folder, &files, &ignored);
    for (size_t i = 0; i < files.count; i++)
        add_pin(pins, files.items[i], workspace);
}

void other_pins_free(struct other_pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        pin_free(&pins->items[i]);
    free(pins->items);
    pool_free(&pins->pool);
    *pins = (struct other_pins){0};
}

bool other_pins_have_instance(const struct other_pins *pins, const char *login)
{
    for (size_t i = 0; i < pins->count; i++)
        if (str_eq(pins->items[i].login, login) || strs_value(&pins->items[i].homes, login))
            return true;
    return false;
}
