#include "config/envfile.h"

#include "os/os.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct cursor {
    const char *at;
    int line;
    const char *start;
    const char *value_end; /* of the last value, before any blanks and comment */
};

void envfile_entries_add(struct envfile_entries *entries, struct envfile_entry entry)
{
    if (entries->count % 64 == 0)
        entries->items = mem_resize(entries->items, entries->count + 64, sizeof entry);
    entries->items[entries->count++] = entry;
}

void envfile_entries_free(struct envfile_entries *entries)
{
    free(entries->items);
    *entries = (struct envfile_entries){0};
}

bool envfile_entry_context(const struct envfile_entry *entry, struct err *err)
{
    if (!entry->file)
        return err_context(err, "%s", entry->name);
    return err_context(err, "%s:%d%s%s", entry->file, entry->line, entry->name ? ": " : "",
                       entry->name ? entry->name : "");
}

/* The apostrophe of O'Brien opens no quotation. */
static bool opens_quote(const char *start, const char *at)
{
    unsigned char before = at > start ? (unsigned char)at[-1] : ' ';
    return *at == '"' || (*at == '\'' && !isalnum(before) && before < 0x80);
}

static void skip_blanks(struct cursor *cursor)
{
    cursor->at += strspn(cursor->at, " \t");
}

static bool read_name(struct cursor *cursor, struct arena *arena, struct envfile_entry *entry,
                      struct err *err)
{
    if (str_starts(cursor->at, "export ") || str_starts(cursor->at, "export\t")) {
        cursor->at += strlen("export");
        skip_blanks(cursor);
    }
    const char *name = cursor->at;
    size_t length = variable_name_length(name);
    cursor->at += length;
    skip_blanks(cursor);
    if (!length || *cursor->at != '=') {
        err_usage(err, "this line is not NAME=value");
        return err_hint(err, "Start a comment with #. The file is data, so commands do not work.");
    }
    cursor->at++;
    entry->name = arena_keep(arena, str_ndup(name, length));
    return true;
}

/* To the end of the line, or a comment, outside quotes. A backslash at the end joins lines. */
static bool read_value(struct cursor *cursor, struct buf *raw, struct err *err)
{
    const char *start = cursor->at;
    char quote = 0;
    size_t kept = 0;
    cursor->value_end = start;
    for (; *cursor->at; cursor->at++) {
        char c = *cursor->at;
        bool blank = c == ' ' || c == '\t';
        if (!quote && (c == '\n' || (c == '#' && cursor->at > start && isblank(cursor->at[-1]))))
            break;
        if (c == '\\' && quote != '\'' && cursor->at[1]) {
            c = *++cursor->at;
            buf_add(raw, c == '\n' ? "" : "\\");
            buf_add_bytes(raw, &c, c != '\n');
        } else if (quote || !blank || raw->len) {
            buf_add_char(raw, c);
            if (quote ? c == quote : opens_quote(start, cursor->at))
                quote = (char)(quote ? 0 : c);
        }
        cursor->line += c == '\n';
        if (!blank || quote) {
            kept = raw->len;
            cursor->value_end = cursor->at + 1;
        }
    }
    buf_truncate(raw, kept);
    if (!quote)
        return true;
    err_usage(err, "a quotation that starts with %c never ends", quote);
    return err_hint(err, "Close it, or put a backslash before it.");
}

static bool check_characters(const struct buf *raw, struct err *err)
{
    if (str_starts(buf_str(raw), "\u201c") || str_starts(buf_str(raw), "\u2018") ||
        str_starts(buf_str(raw), "\u201e")) {
        err_usage(err, "the value starts with a curly quote");
        return err_hint(err, "Type straight quotes instead.");
    }
    for (size_t at = 0, size; at < raw->len; at += size) {
        size = utf8_length(raw->data + at, raw->len - at);
        if (!size) {
            err_usage(err, "the value is not UTF-8");
            return err_hint(err, "Save the file as UTF-8.");
        }
    }
    return true;
}

static bool read_entry(struct cursor *cursor, struct arena *arena, struct envfile_entry *entry,
                       struct err *err)
{
    OWNED_BUF struct buf raw = {0};
    entry->from = (size_t)(cursor->at - cursor->start);
    if (!read_name(cursor, arena, entry, err))
        return false;
    const char *value = cursor->at;
    if (!read_value(cursor, &raw, err) || !check_characters(&raw, err))
        return false;
    entry->value_from = (size_t)(value - cursor->start) + (raw.len ? strspn(value, " \t") : 0);
    entry->value_to = (size_t)(cursor->value_end - cursor->start);
    entry->raw = arena_keep(arena, buf_take(&raw));
    return true;
}

bool envfile_parse(const char *bytes, size_t length, const char *file, struct arena *arena,
                   struct envfile_entries *entries, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    text_normalize(bytes, length, &text);
    if (strlen(buf_str(&text)) != text.len) {
        err_usage(err, "%s is not a text file", file);
        return err_hint(err, "Save it as plain UTF-8 text.");
    }
    for (struct cursor cursor = {.at = buf_str(&text), .line = 1, .start = buf_str(&text)};
         *cursor.at; cursor.line++) {
        skip_blanks(&cursor);
        if (*cursor.at && *cursor.at != '#' && *cursor.at != '\n') {
            struct envfile_entry entry = {.file = file, .line = cursor.line};
            bool ok = entries->count < ENVFILE_ENTRIES_MAX ||
                      err_usage(err, "more than the limit of %d settings", ENVFILE_ENTRIES_MAX);
            if (!ok || !read_entry(&cursor, arena, &entry, err))
                return envfile_entry_context(&entry, err);
            envfile_entries_add(entries, entry);
        }
        cursor.at += strcspn(cursor.at, "\n");
        cursor.at += *cursor.at == '\n';
    }
    return true;
}

enum {
    NESTING_MAX = 8
};

struct lexer {
    const char *start, *at;
    const struct variables *variables;
    int depth;
    bool unused; /* inside a default that is not needed */
};

static bool read_until(struct lexer *lexer, const char *stops, struct buf *out, struct err *err);

static bool refuse_command(struct err *err)
{
    err_usage(err, "$(...) and `...` do not work: settings are data, and are never executed");
    return err_hint(err, "Write the value itself, or set it in the environment.");
}

static bool read_default(struct lexer *lexer, bool needed, struct buf *out, struct err *err)
{
    OWNED_BUF struct buf dropped = BUF_CAPPED(VALUE_MAX);
    struct lexer inner = *lexer;
    inner.at += strlen(":-");
    inner.unused = lexer->unused || !needed;
    if (++inner.depth > NESTING_MAX)
        return err_usage(err, "defaults are nested more than %d deep", NESTING_MAX);
    bool ok = read_until(&inner, "}", needed ? out : &dropped, err);
    lexer->at = inner.at;
    return ok;
}

static bool read_variable(struct lexer *lexer, struct buf *out, struct err *err)
{
    bool braced = *++lexer->at == '{';
    if (*lexer->at == '(')
        return refuse_command(err);
    lexer->at += braced;
    OWNED char *name = str_ndup(lexer->at, variable_name_length(lexer->at));
    lexer->at += strlen(name);
    const char *value = *name ? lexer->variables->get(lexer->variables->context, name) : "$";
    bool has_default = braced && str_starts(lexer->at, ":-");
    if (has_default && !read_default(lexer, !value || !*value, out, err))
        return false;
    if (braced && (!*name || *lexer->at != '}')) {
        err_usage(err, "this use of ${ does not work");
        return err_hint(err, "Write $NAME, ${NAME} or ${NAME:-default}.");
    }
    lexer->at += braced;
    if (!value && !has_default && !lexer->unused) {
        err_usage(err, "$%.80s is not set", name);
        return err_hint(err, "Set it, give a default with ${%.80s:-...}, or write \\$.", name);
    }
    buf_add(out, value ? value : "");
    return true;
}

static bool read_until(struct lexer *lexer, const char *stops, struct buf *out, struct err *err)
{
    char quote = 0;
    while (*lexer->at && (quote || !strchr(stops, *lexer->at))) {
        char c = *lexer->at, next = lexer->at[1];
        bool expands = quote != '\'' && lexer->variables;
        if (c == '`' && expands)
            return refuse_command(err);
        if (c == '$' && expands) {
            if (!read_variable(lexer, out, err))
                return false;
            continue;
        }
        if (quote ? c == quote : opens_quote(lexer->start, lexer->at))
            quote = (char)(quote ? 0 : c);
        else if (c == '\\' && quote != '\'' && next &&
                 strchr(quote ? "\"$`\\" : "\"'$`\\ #,", next))
            buf_add_char(out, *++lexer->at);
        else
            buf_add_char(out, c);
        lexer->at++;
    }
    if (quote)
        return err_usage(err, "a quotation that starts with %c never ends", quote);
    return !out->overflowed ||
           err_usage(err, "the value is longer than the limit of %d bytes", VALUE_MAX);
}

char *expand_value(const char *raw, const struct variables *variables, struct err *err)
{
    OWNED_BUF struct buf value = BUF_CAPPED(VALUE_MAX);
    struct lexer lexer = {.start = raw, .at = raw, .variables = variables};
    return read_until(&lexer, "", &value, err) ? buf_take(&value) : NULL;
}

bool expand_words(const char *raw, const char *separators, const struct variables *variables,
                  struct strs *words, struct err *err)
{
    struct lexer lexer = {.start = raw, .at = raw, .variables = variables};
    for (size_t total = 0; *(lexer.at += strspn(lexer.at, separators));) {
        OWNED_BUF struct buf word = BUF_CAPPED(VALUE_MAX);
        if (!read_until(&lexer, separators, &word, err))
            return false;
        total += word.len + 1;
        if (total > VALUE_MAX)
            return err_usage(err, "the value is longer than the limit of %d bytes", VALUE_MAX);
        strs_keep(words, buf_take(&word));
    }
    return true;
}

char *expand_unquote_whole(const char *raw, bool *literal)
{
    OWNED_BUF struct buf inner = {0};
    char quote = raw[0];
    const char *at = raw + 1;
    *literal = false;
    if (quote != '"' && quote != '\'')
        return str_dup(raw);
    for (; *at && *at != quote; at++) {
        if (quote == '"' && *at == '\\' && at[1] && *++at != '"')
            buf_add_char(&inner, '\\');
        buf_add_char(&inner, *at);
    }
    if (*at != quote || at[1])
        return str_dup(raw);
    *literal = quote == '\'';
    return buf_take(&inner);
}
