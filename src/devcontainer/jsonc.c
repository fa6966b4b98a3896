/* JSON with comments and trailing commas. Both become spaces, so that jansson's positions hold. */
#include "devcontainer/internal.h"

#include <string.h>

static json_t *fail_at(const char *text, const char *at, const char *problem, struct err *err)
{
    int line = 1, column = 1;
    for (; text < at; text++) {
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + ((*text & 0xc0) != 0x80);
    }
    err_usage(err, "%d:%d: %s", line, column, problem);
    return NULL;
}

static char *skip_string(char *at)
{
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return at + (*at != '\0');
}

static char *blank(char *at, const char *end)
{
    for (; at < end; at++)
        *at = *at == '\n' ? '\n' : ' ';
    return at;
}

json_t *jsonc_parse(const char *text, size_t length, struct err *err)
{
    OWNED char *plain = str_ndup(text, length);
    char *comma = NULL, last = 0;
    int depth = 0;
    for (char *at = plain; *at;) {
        if (str_starts(at, "//")) {
            at = blank(at, at + strcspn(at, "\n"));
        } else if (str_starts(at, "/*")) {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                return fail_at(plain, at, "this comment has no end", err);
            at = blank(at, end + 2);
        } else if (strchr(" \t\r\n", *at)) {
            at++;
        } else {
            bool closes = *at == '}' || *at == ']';
            depth += (*at == '{' || *at == '[') - closes;
            if (depth > NESTING_MAX)
                return fail_at(plain, at, "it is nested deeper than the limit of 64", err);
            if (closes && comma)
                *comma = ' ';
            comma = *at == ',' && last != '{' && last != '[' ? at : NULL;
            last = *at;
            at = *at == '"' ? skip_string(at) : at + 1;
        }
    }
    json_error_t error;
    json_t *value = json_loadb(plain, length, 0, &error);
    /* What jansson quotes could be a secret, in a file that is not JSON at all. */
    const char *quote = value ? NULL : strstr(error.text, " near '");
    if (!value)
        err_usage(err, "%d:%d: %.*s", error.line, error.column,
                  quote ? (int)(quote - error.text) : JSON_ERROR_TEXT_LENGTH, error.text);
    return value;
}
