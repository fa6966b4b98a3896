/* Parses and rewrites git's configuration format. */
#include "git/git.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    const char *bytes;
    size_t length, at;
};

/* The end of the text reads as the end of a line. */
static char next(struct reader *in)
{
    if (in->at == in->length)
        return '\n';
    if (in->bytes[in->at] == '\r' && in->at + 1 < in->length && in->bytes[in->at + 1] == '\n')
        in->at++;
    return in->bytes[in->at++];
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static char read_name(struct reader *in, char c, bool with_dots, struct buf *name)
{
    for (; isalnum((unsigned char)c) || c == '-' || (with_dots && c == '.'); c = next(in))
        buf_add_char(name, (char)tolower((unsigned char)c));
    return c;
}

static bool read_section(struct reader *in, struct buf *section)
{
    buf_truncate(section, 0);
    char c = read_name(in, next(in), true, section);
    if (!is_blank(c))
        return c == ']' && section->len;
    while (is_blank(c))
        c = next(in);
    if (c != '"')
        return false;
    buf_add_char(section, '.');
    while ((c = next(in)) != '"') {
        if (c == '\\')
            c = next(in);
        if (c == '\n')
            return false;
        buf_add_char(section, c);
    }
    return next(in) == ']';
}

static bool read_escape(struct reader *in, struct buf *value)
{
    static const char written[] = "tbn\\\"", meant[] = "\t\b\n\\\"";
    char c = next(in);
    const char *known = strchr(written, c);
    if (known)
        buf_add_char(value, meant[known - written]);
    return known || c == '\n';
}

static bool read_value(struct reader *in, struct buf *value)
{
    bool quoted = false, comment = false;
    size_t kept = 0;
    for (char c; (c = next(in)) != '\n';) {
        comment = comment || (!quoted && (c == ';' || c == '#'));
        bool is_padding = !quoted && is_blank(c);
        if (comment || (is_padding && !value->len))
            continue;
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_char(value, c);
        else if (!read_escape(in, value))
            return false;
        if (!is_padding)
            kept = value->len;
    }
    buf_truncate(value, kept);
    return !quoted;
}

static bool read_entry(struct reader *in, const struct buf *section, struct extent header,
                       struct gitconfig *config)
{
    OWNED_BUF struct buf key = BUF_CAPPED(GITCONFIG_KEY_MAX);
    OWNED_BUF struct buf value = {0};
    size_t from = in->at - 1;
    if (section->len)
        buf_addf(&key, "%s.", section->data);
    char c = read_name(in, in->bytes[from], false, &key);
    while (c == ' ' || c == '\t')
        c = next(in);
    if ((c != '\n' && (c != '=' || !read_value(in, &value))) || key.overflowed ||
        config->count == GITCONFIG_ENTRIES_MAX)
        return false;
    while (from && is_blank(in->bytes[from - 1]))
        from--;
    config->entries = mem_resize(config->entries, config->count + 1, sizeof *config->entries);
    config->entries[config->count++] = (struct gitconfig_entry){
        .key = arena_keep(&config->arena, buf_take(&key)),
        .value = c == '=' ? arena_keep(&config->arena, str_dup(buf_str(&value))) : NULL,
        .text = {from, in->at},
        .header = header,
    };
    return true;
}

bool gitconfig_parse(const struct buf *text, struct gitconfig *config)
{
    struct reader in = {buf_str(text), text->len, 0};
    OWNED_BUF struct buf section = {0};
    struct extent header = {0};
    if (strlen(in.bytes) != in.length)
        return false;
    if (str_starts(in.bytes, "\xef\xbb\xbf"))
        in.at = 3;
    for (bool comment = false; in.at < in.length;) {
        char c = next(&in);
        comment = c != '\n' && (comment || c == '#' || c == ';');
        if (comment || c == '\n' || is_blank(c))
            continue;
        if (c == '[') {
            header.from = in.at - 1;
            if (!read_section(&in, &section))
                return false;
            header.to = in.at + (in.bytes[in.at] == '\n');
        } else if (!isalpha((unsigned char)c) || !read_entry(&in, &section, header, config)) {
            return false;
        }
    }
    return true;
}

void gitconfig_free(struct gitconfig *config)
{
    free(config->entries);
    arena_free(&config->arena);
    *config = (struct gitconfig){0};
}

json_t *gitconfig_values(const struct gitconfig *config)
{
    json_t *values = json_object();
    for (size_t i = 0; i < config->count; i++) {
        const struct gitconfig_entry *entry = &config->entries[i];
        if (!json_object_get(values, entry->key))
            json_object_set_new_nocheck(values, entry->key, json_array());
        json_array_append_new(json_object_get(values, entry->key),
                              entry->value ? json_string_nocheck(entry->value) : json_null());
    }
    return values;
}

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
