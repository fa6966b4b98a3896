/* Cuts a Dockerfile into instructions. */
#include "devcontainer/internal.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t"
#define NAMES                                                                               \
    "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER ONBUILD RUN " \
    "SHELL STOPSIGNAL USER VOLUME WORKDIR"

enum {
    SEARCHED_MAX = 32 << 20
};

struct cursor {
    const char *at;
    int line;        /* of the last that was taken */
    size_t searched; /* for the ends of here-documents that had none */
};

static char *take_line(struct cursor *cursor)
{
    size_t length = strcspn(cursor->at, "\n");
    char *line = str_ndup(cursor->at, length);
    cursor->at += length + (cursor->at[length] != '\0');
    cursor->line++;
    return line;
}

/* Joins continued lines, and passes over comments and blank ones. Returns the first one's number.
 */
static int take_logical_line(struct cursor *cursor, char escape, struct buf *out)
{
    int first = 0;
    for (bool goes_on = true; goes_on && *cursor->at;) {
        OWNED char *line = take_line(cursor);
        size_t length = strlen(line);
        while (length && strchr(BLANKS, line[length - 1]))
            length--;
        if (!length || line[strspn(line, BLANKS)] == '#')
            continue;
        first = first ? first : cursor->line;
        goes_on = line[length - 1] == escape;
        buf_add_bytes(out, line, length - goes_on);
    }
    while (out->len &&
           (out->data[out->len - 1] == escape || isblank(out->data[out->len - 1] & 0xff)))
        buf_truncate(out, out->len - 1);
    return first;
}

/* Of the word at text, with its quotes. */
static size_t word_length(const char *text)
{
    const char *at = text;
    for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == '\\' && at[1] && quote != '\'')
            at++;
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? 0 : *at);
    }
    return (size_t)(at - text);
}

static const char *next_word(const char *text)
{
    text += word_length(text);
    return text + strspn(text, BLANKS);
}

static bool take_documents(struct cursor *cursor, const char *text, struct buf *body)
{
    for (const char *at = text; *at && *text != '['; at = next_word(at)) {
        const char *mark = at + strspn(at, "0123456789");
        if (!str_starts(mark, "<<") || mark[2] == '<')
            continue;
        bool strips_tabs = mark[2] == '-';
        const char *name = mark + 2 + strips_tabs;
        name += strspn(name, BLANKS);
        OWNED char *quoted = str_ndup(name, word_length(name));
        OWNED_STRS struct strs end = {0};
        value_split_words(quoted, '\\', &end);
        struct cursor ahead = *cursor;
        bool has_ended = false;
        while (end.count && !has_ended && *ahead.at) {
            const char *line = ahead.at + (strips_tabs ? strspn(ahead.at, "\t") : 0);
            size_t length = strcspn(line, "\n");
            has_ended = strncmp(line, end.items[0], length) == 0 && !end.items[0][length];
            ahead.at = line + length + (line[length] != '\0');
            ahead.line++;
        }
        cursor->searched += has_ended ? 0 : (size_t)(ahead.at - cursor->at);
        if (cursor->searched > SEARCHED_MAX)
            return false;
        if (!has_ended) /* with a space, it may be a shift: 1 << 2 */
            return name != mark + 2 + strips_tabs || !end.count;
        buf_add_bytes(body, cursor->at, (size_t)(ahead.at - cursor->at));
        buf_add(body, str_ends(body->data, "\n") ? "" : "\n");
        *cursor = ahead;
    }
    return true;
}

static json_t *split_instruction(const char *line, int number)
{
    line += strspn(line, BLANKS);
    OWNED char *name = str_ndup(line, strcspn(line, BLANKS));
    OWNED_STRS struct strs flags = {0};
    const char *rest = line + strlen(name);
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (rest += strspn(rest, BLANKS); str_starts(rest, "--"); rest = next_word(rest)) {
        OWNED char *flag = str_ndup(rest, word_length(rest));
        value_split_words(flag, '\\', &flags);
    }
    return json_pack("{s:o,s:o,s:o,s:i}", "name", json_text(name), "flags", json_from_strs(&flags),
                     "text", json_text(rest), "line", number);
}

json_t *instructions_parse(const char *text, char escape, bool is_lenient, struct err *err)
{
    enum {
        INSTRUCTIONS_MAX = 5000
    };
    OWNED_JSON json_t *all = json_array();
    for (struct cursor cursor = {.at = text}; *cursor.at;) {
        OWNED_BUF struct buf line = {0};
        OWNED_BUF struct buf body = {0};
        int number = take_logical_line(&cursor, escape, &line);
        OWNED_JSON json_t *instruction = split_instruction(buf_str(&line), number);
        const char *name = json_text_at(instruction, "name"), *problem = NULL;
        if (!line.len)
            continue;
        if (!is_lenient && !str_matches_any(NAMES, name, 0))
            problem = "this is no instruction of a Dockerfile";
        else if (!is_lenient && json_array_size(all) == INSTRUCTIONS_MAX)
            problem = "it has more than the limit of 5,000 instructions";
        else if (!is_lenient && str_matches_any("RUN COPY ADD ONBUILD", name, 0) &&
                 !take_documents(&cursor, json_text_at(instruction, "text"), &body))
            problem = "this here-document has no end";
        if (problem) {
            err_usage(err, "%d:1: %s", number, problem);
            return NULL;
        }
        json_object_set_new(instruction, "body", json_text(buf_str(&body)));
        json_array_append(all, instruction);
    }
    return json_incref(all);
}
