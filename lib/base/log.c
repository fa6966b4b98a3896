#include "base/base.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum {
    REDRAW_MS = 100,
    KEPT_MAX = 200,
    KEPT_LENGTH = 2000
};

/* Shared with forked processes. Pages that are never written cost nothing. */
static struct {
    atomic_size_t count;
    struct {
        atomic_bool is_written;
        char text[KEPT_LENGTH + 1];
    } items[KEPT_MAX];
} * kept;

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

void log_keep_warnings(void)
{
    void *memory =
        mmap(NULL, sizeof *kept, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    kept = memory;
}

void log_kept_warnings(struct strs *warnings)
{
    size_t count = kept ? kept->count : 0;
    for (size_t i = 0; i < count && i < KEPT_MAX; i++)
        if (kept->items[i].is_written)
            strs_add(warnings, kept->items[i].text);
    if (count > KEPT_MAX)
        strs_addf(warnings, "%zu more warnings were only printed", count - KEPT_MAX);
}

static void keep(const char *text)
{
    size_t slot = kept ? kept->count++ : KEPT_MAX;
    if (slot >= KEPT_MAX)
        return;
    memcpy(kept->items[slot].text, text, strnlen(text, KEPT_LENGTH));
    kept->items[slot].is_written = true;
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    keep(text);
    write_line(STYLE_WARNING, "sandbox: warning: ", text);
}

void log_error(const struct err *err)
{
    write_line(STYLE_BAD, "sandbox: ", err->text);
    if (err->hint[0])
        write_line(STYLE_PLAIN, "  ", err->hint);
}
