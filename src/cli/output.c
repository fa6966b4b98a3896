#include "cli/cli.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    CELL_MAX = 200,
    PENDING_MAX = 64 << 10
};

/* Not stdio, which drops what a non-blocking pipe does not take at once. */
static struct buf pending;
static int write_error;

static void write_pending(void)
{
    if (!write_error && !fd_write_all(STDOUT_FILENO, pending.data, pending.len))
        write_error = errno;
    buf_truncate(&pending, 0);
}

bool print_bytes(const char *bytes, size_t length)
{
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    buf_add_bytes(&pending, bytes, length);
    if (pending.len >= PENDING_MAX || (is_terminal && memchr(bytes, '\n', length)))
        write_pending();
    errno = write_error;
    return !write_error;
}

void print_text(const char *text)
{
    (void)print_bytes(text, strlen(text));
}

static void print_styled(enum style style, const char *text)
{
    OWNED_BUF struct buf styled = {0};
    buf_add_styled(&styled, STDOUT_FILENO, style, text);
    print_text(buf_str(&styled));
}

void print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    print_styled(STYLE_PLAIN, text);
    print_text("\n");
}

void print_verdict(const char *word, int width)
{
    bool is_good = str_eq(word, "ok") || str_eq(word, "holds");
    bool is_bad = str_eq(word, "fail") || str_eq(word, "broken");
    OWNED char *padded = str_fmt("%-*s", width, word);
    print_styled(is_good ? STYLE_GOOD : is_bad ? STYLE_BAD : STYLE_WARNING, padded);
}

void print_json(const json_t *value)
{
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, value, JSON_COMPACT | JSON_ENSURE_ASCII);
    buf_add_char(&line, '\n');
    print_text(line.data);
}

static char *cell_text(json_t *row, const struct column *column)
{
    json_t *value = json_object_get(row, column->key);
    if (!row)
        return str_dup(column->title);
    if (json_is_integer(value))
        return str_fmt("%lld", (long long)json_integer_value(value));
    return str_fmt("%.*s", CELL_MAX, json_string_length(value) ? json_string_value(value) : "-");
}

void print_table(const struct op *op, json_t *rows, const struct column *columns, size_t count)
{
    if (op->summary) {
        log_note("%s", op->summary);
        return;
    }
    OWNED size_t *widths = mem_alloc(count * sizeof *widths);
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; i + 1 < count; i++) {
            OWNED char *cell = cell_text(row ? json_array_get(rows, row - 1) : NULL, &columns[i]);
            widths[i] = strlen(cell) + 2 > widths[i] ? strlen(cell) + 2 : widths[i];
        }
    }
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        OWNED_BUF struct buf line = {0};
        for (size_t i = 0; i < count; i++) {
            OWNED char *cell = cell_text(row ? json_array_get(rows, row - 1) : NULL, &columns[i]);
            buf_addf(&line, "%-*s", (int)widths[i], cell);
        }
        print_styled(row ? STYLE_PLAIN : STYLE_BOLD, buf_str(&line));
        print_text("\n");
    }
}

bool output_flush(struct err *err)
{
    write_pending();
    errno = write_error;
    return !write_error || err_sys(err, "cannot write to stdout");
}
