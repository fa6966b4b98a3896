/* Changes one setting in a file's text, and keeps the rest with its comments. */
#include "config/envfile.h"

#include "os/os.h"

#include <string.h>

struct parsed {
    struct buf text;
    struct envfile_entries entries;
    struct arena arena;
    bool has_crlf;
    const struct envfile_entry *last; /* of the name that is to change, or NULL */
};
#define OWNED_PARSED CLEANUP(parsed_free)

static void parsed_free(struct parsed *parsed)
{
    buf_free(&parsed->text);
    envfile_entries_free(&parsed->entries);
    arena_free(&parsed->arena);
}

static bool parse(const struct buf *text, const char *file, const char *name, struct parsed *parsed,
                  struct err *err)
{
    parsed->has_crlf = strstr(buf_str(text), "\r\n") != NULL;
    text_normalize(buf_str(text), text->len, &parsed->text);
    if (!envfile_parse(buf_str(text), text->len, file, &parsed->arena, &parsed->entries, err))
        return false;
    for (size_t i = 0; i < parsed->entries.count; i++)
        if (str_eq(parsed->entries.items[i].name, name))
            parsed->last = &parsed->entries.items[i];
    return true;
}

static void add_lines(const struct parsed *parsed, const char *bytes, size_t length,
                      struct buf *out)
{
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\n' && parsed->has_crlf)
            buf_add_char(out, '\r');
        buf_add_char(out, bytes[i]);
    }
}

static void replace(const struct parsed *parsed, size_t from, size_t to, const char *with,
                    struct buf *out)
{
    const char *text = buf_str(&parsed->text);
    add_lines(parsed, text, from, out);
    add_lines(parsed, with, strlen(with), out);
    add_lines(parsed, text + to, parsed->text.len - to, out);
}

static void add_line(const struct parsed *parsed, const char *name, const char *value,
                     struct buf *out)
{
    size_t end = parsed->text.len;
    bool is_ended = !end || str_ends(buf_str(&parsed->text), "\n");
    OWNED char *line = str_fmt("%s%s=%s\n", is_ended ? "" : "\n", name, value);
    replace(parsed, end, end, line, out);
}

bool envfile_set(const struct buf *text, const char *file, const char *name, const char *value,
                 struct buf *out, struct err *err)
{
    OWNED_PARSED struct parsed parsed = {0};
    if (!parse(text, file, name, &parsed, err))
        return false;
    if (parsed.last)
        replace(&parsed, parsed.last->value_from, parsed.last->value_to, value, out);
    else
        add_line(&parsed, name, value, out);
    return true;
}

bool envfile_append(const struct buf *text, const char *file, const char *name, const char *earlier,
                    const char *words, struct buf *out, struct err *err)
{
    OWNED_PARSED struct parsed parsed = {0};
    if (!parse(text, file, name, &parsed, err))
        return false;
    const struct envfile_entry *last = parsed.last;
    const char *raw = last ? last->raw : earlier;
    bool is_literal;
    OWNED char *inner = expand_unquote_whole(raw, &is_literal);
    if (last && *raw == '"' && *inner && !str_eq(inner, raw)) {
        OWNED char *more = str_fmt(" %s", words);
        replace(&parsed, last->value_to - 1, last->value_to - 1, more, out);
        return true;
    }
    /* Where quotes around it would change its meaning, a further line adds to it. */
    bool is_plain = !*inner || !strpbrk(raw, "\"'\\");
    OWNED char *value = is_plain ? str_fmt("\"%s%s%s\"", inner, *inner ? " " : "", words)
                                 : str_fmt("\"${%s:-} %s\"", name, words);
    if (last && is_plain)
        replace(&parsed, last->value_from, last->value_to, value, out);
    else
        add_line(&parsed, name, value, out);
    return true;
}

bool envfile_unset(const struct buf *text, const char *file, const char *name, struct buf *out,
                   struct err *err)
{
    OWNED_PARSED struct parsed parsed = {0};
    if (!parse(text, file, name, &parsed, err))
        return false;
    const char *all = buf_str(&parsed.text);
    size_t at = 0;
    for (size_t i = 0; i < parsed.entries.count; i++) {
        const struct envfile_entry *entry = &parsed.entries.items[i];
        if (!str_eq(entry->name, name))
            continue;
        size_t from = entry->from;
        while (from > at && strchr(" \t", all[from - 1]))
            from--;
        add_lines(&parsed, all + at, from - at, out);
        at = entry->value_to + strspn(all + entry->value_to, " \t");
        at += all[at] == '\n'; /* else its comment stays */
    }
    add_lines(&parsed, all + at, parsed.text.len - at, out);
    return true;
}

void envfile_escape(struct buf *out, const char *text, bool expands_variables)
{
    for (; *text; text++) {
        if (strchr("\"`\\", *text) || (*text == '$' && !expands_variables))
            buf_add_char(out, '\\');
        buf_add_char(out, *text);
    }
}
