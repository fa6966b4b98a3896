#include "git/gitconfig.h"

#include <string.h>

static void add_quoted(struct buf *out, const char *text, size_t length)
{
    buf_add_char(out, '"');
    for (const char *c = text; c < text + length; c++) {
        if (strchr("\"\\\n", *c))
            buf_add_char(out, '\\');
        buf_add_bytes(out, *c == '\n' ? "n" : c, 1);
    }
    buf_add_char(out, '"');
}

static void add_entries(struct buf *out, const char *key, json_t *values)
{
    const char *dot = strrchr(key, '.');
    size_t i;
    json_t *value;
    json_array_foreach (values, i, value) {
        buf_addf(out, "\t%s%s", dot ? dot + 1 : key, json_is_string(value) ? " = " : "");
        if (json_is_string(value))
            add_quoted(out, json_string_value(value), json_string_length(value));
        buf_add_char(out, '\n');
    }
}

static void add_header(struct buf *out, const char *key)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (!first)
        return;
    /* A last value that ends in a backslash would swallow the next line. */
    if (out->len && (!str_ends(out->data, "\n") || str_ends(out->data, "\\\n") ||
                     str_ends(out->data, "\\\r\n")))
        buf_add(out, str_ends(out->data, "\n") ? "\n" : "\n\n");
    buf_addf(out, "[%.*s%s", (int)(first - key), key, first == last ? "" : " ");
    if (first != last)
        add_quoted(out, first + 1, (size_t)(last - first - 1));
    buf_add(out, "]\n");
}

/* Whether entry `first` opens a section of which nothing will be left. */
static bool opens_emptied(const struct gitconfig *config, size_t first, json_t *values)
{
    size_t section = config->entries[first].header.to;
    if (!section || (first && config->entries[first - 1].header.to == section))
        return false;
    for (size_t i = first; i < config->count && config->entries[i].header.to == section; i++) {
        json_t *wanted = json_object_get(values, config->entries[i].key);
        if (!wanted || json_array_size(wanted))
            return false;
    }
    return true;
}

static void cut(const struct buf *text, struct extent extent, size_t *copied, struct buf *out)
{
    buf_add_bytes(out, text->data + *copied, extent.from - *copied);
    *copied = extent.to;
}

void gitconfig_rewrite(const struct buf *text, const struct gitconfig *config, json_t *values,
                       struct buf *out)
{
    OWNED_JSON json_t *unwritten = json_copy(values);
    size_t copied = 0;
    for (size_t i = 0; i < config->count; i++) {
        const struct gitconfig_entry *entry = &config->entries[i];
        if (!json_object_get(values, entry->key))
            continue;
        if (opens_emptied(config, i, values))
            cut(text, entry->header, &copied, out);
        cut(text, entry->text, &copied, out);
        add_entries(out, entry->key, json_object_get(unwritten, entry->key));
        json_object_del(unwritten, entry->key);
    }
    buf_add_bytes(out, buf_str(text) + copied, text->len - copied);
    const char *key;
    json_t *list;
    json_object_foreach (unwritten, key, list) {
        if (json_array_size(list))
            add_header(out, key);
        add_entries(out, key, list);
    }
}
