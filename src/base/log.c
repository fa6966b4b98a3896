#include "base/log.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fd.h"
#include "base/style.h"

#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum {
    REDRAW_MS = 100
};

static int64_t progress_drawn_ms; /* 0 while none shows */

bool log_progress(const char *format, ...)
{
    if (progress_drawn_ms && clock_ms() - progress_drawn_ms < REDRAW_MS)
        return true;
    /* A job in the background would draw over the prompt. */
    if (!style_is_wanted(STDERR_FILENO) || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return false;
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    OWNED_BUF struct buf line = {0};
    buf_add(&line, ERASE_LINE WRAP_OFF);
    buf_add_printable(&line, text, strlen(text));
    buf_add(&line, WRAP_ON);
    progress_drawn_ms = clock_ms();
    return fd_write_all(STDERR_FILENO, line.data, line.len);
}

void log_progress_end(void)
{
    if (progress_drawn_ms)
        (void)fd_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    progress_drawn_ms = 0;
}

static void write_line(enum style style, const char *prefix, const char *text)
{
    OWNED char *whole = str_fmt("%s%s", prefix, text);
    OWNED_BUF struct buf line = {0};
    log_progress_end();
    buf_add_styled(&line, STDERR_FILENO, style, whole);
    buf_add_char(&line, '\n');
    (void)fd_write_all(STDERR_FILENO, line.data, line.len);
}

void log_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    write_line(STYLE_PLAIN, "sandbox: ", text);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    write_line(STYLE_DOUBTFUL, "sandbox: warning: ", text);
}

void log_error(const struct err *err)
{
    write_line(STYLE_BAD, "sandbox: ", err->text);
    if (err->cure[0])
        write_line(STYLE_PLAIN, "  ", err->cure);
}
