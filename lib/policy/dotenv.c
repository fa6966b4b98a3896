#include "policy/policy.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define QUOTES "\"'`"

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static const char *value_in(const char *line, const char *name)
{
    line = skip_blanks(line);
    if (str_starts(line, "export ") || str_starts(line, "export\t"))
        line = skip_blanks(line + strlen("export "));
    if (!str_starts(line, name))
        return NULL;
    line = skip_blanks(line + strlen(name));
    if (*line != '=')
        return NULL;
    line = skip_blanks(line + 1);
    return line + (*line && strchr(QUOTES, *line));
}

void dotenv_split(const char *text, const char *name, struct buf *value, struct buf *rest)
{
    for (const char *line = text; *line;) {
        while (str_starts(line, BYTE_ORDER_MARK)) /* also where files were joined */
            line += strlen(BYTE_ORDER_MARK);
        size_t length = strcspn(line, "\r\n");
        const char *found = value_in(line, name);
        if (found) {
            buf_free(value);
            buf_add_bytes(value, found, strcspn(found, QUOTES "# \t\r\n"));
        } else if (rest) {
            buf_add_bytes(rest, line, length);
            buf_add_char(rest, '\n');
        }
        line += length;
        line += *line == '\r';
        line += *line == '\n';
    }
}
