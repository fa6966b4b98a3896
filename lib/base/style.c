#include "base/style.h"

#include "base/encode.h"
#include "base/strs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool style_is_wanted(int fd)
{
    const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return !(refused && *refused) && terminal && *terminal && !str_eq(terminal, "dumb") &&
           isatty(fd);
}

void buf_add_styled(struct buf *out, int fd, enum style style, const char *text)
{
    static const int codes[] = {
        [STYLE_BOLD] = 1, [STYLE_GOOD] = 32, [STYLE_WARNING] = 33, [STYLE_BAD] = 31};
    bool styled = style != STYLE_PLAIN && style_is_wanted(fd);
    if (styled)
        buf_addf(out, "\033[%dm", codes[style]);
    buf_add_printable(out, text, strlen(text));
    if (styled)
        buf_add(out, "\033[0m");
}
