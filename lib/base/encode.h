/* One encoder for each destination, so that untrusted text stays text. */
#pragma once

#include "base/buf.h"

/* One word of a POSIX shell. */
void buf_add_shell_word(struct buf *out, const char *text);
/* A NULL-terminated argv as a command line. */
void buf_add_shell_words(struct buf *out, char *const *words);
void buf_add_urlencoded(struct buf *out, const char *text);
/* A quoted value in git's configuration. */
void buf_add_git_value(struct buf *out, const char *text);

/* For a terminal, JSON or Markdown: control characters, direction overrides and bytes that are
 * not UTF-8 become \xNN. The second form lets newlines and tabs through. */
void buf_add_printable(struct buf *out, const char *bytes, size_t length);
void buf_add_printable_lines(struct buf *out, const char *bytes, size_t length);

/* Printable text as a Markdown code span or fenced block that it cannot break out of. */
void buf_add_markdown_span(struct buf *out, const char *text);
void buf_add_markdown_block(struct buf *out, const char *bytes, size_t length);

/* The length of the valid UTF-8 character at the start of bytes, else 0. */
size_t utf8_length(const char *bytes, size_t length);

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
