#include "config/expand.h"

#include "base/buf.h"
#include "config/envfile.h"
#include "policy/names.h"

#include <string.h>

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
        if (quote ? c == quote : envfile_opens_quote(lexer->start, lexer->at))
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
