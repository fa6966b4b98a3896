/* Colour and cursor movement, for a person at a terminal and for nobody else. */
#pragma once

#include "base/buf.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* Whether fd is a terminal, TERM names one that is not dumb, and NO_COLOR is unset or empty. */
bool style_is_wanted(int fd);

/* Adds text that is on its way to fd, with unprintable bytes escaped. */
void buf_add_styled(struct buf *out, int fd, enum style style, const char *text);
