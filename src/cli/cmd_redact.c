#include "cli/cli.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    CHUNK = 64 * 1024
};

/* A secret-named variable may hold a path or a switch, which must not vanish from the text. */
static bool holds_secret(struct redactor *redactor, const char *name, size_t length,
                         const char *value)
{
    if (!redact_name_is_secret(name, length))
        return false;
    OWNED_BUF struct buf line = {0};
    OWNED_BUF struct buf filtered = {0};
    char quote = strchr(value, '\'') ? '"' : '\'';
    buf_addf(&line, "%.*s=%c%s%c", (int)length, name, quote, value, quote);
    redact_all(redactor, line.data, line.len, &filtered);
    return !str_eq(line.data, filtered.data);
}

static void add_secret_variables(struct redactor *redactor)
{
    for (char **entry = environ; *entry; entry++) {
        const char *sign = strchr(*entry, '=');
        if (sign && holds_secret(redactor, *entry, (size_t)(sign - *entry), sign + 1))
            redactor_add_secret(redactor, sign + 1, strlen(sign + 1));
    }
}

/* Waits for input, even if the caller left stdin non-blocking. */
static ssize_t read_chunk(char *chunk)
{
    ssize_t length;
    while ((length = read(STDIN_FILENO, chunk, CHUNK)) < 0 && (errno == EINTR || fd_would_block()))
        (void)platform_poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    return length;
}

static bool redact(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED char *chunk = mem_alloc(CHUNK);
    OWNED_BUF struct buf out = {0};
    add_secret_variables(redactor);
    for (ssize_t length = 1; length; buf_truncate(&out, 0)) {
        length = read_chunk(chunk);
        if (length < 0)
            return err_sys(err, "cannot read stdin");
        if (length)
            redactor_feed(redactor, chunk, (size_t)length, &out);
        else
            redactor_finish(redactor, &out);
        if (!fd_write_all(STDOUT_FILENO, buf_str(&out), out.len)) {
            op->status = ERR_FAILURE;
            /* A reader that has seen enough, such as head, needs no message. */
            return errno == EPIPE || err_sys(err, "cannot write to stdout");
        }
    }
    return true;
}

const struct command redact_commands[] = {
    {
        .name = "redact",
        .summary = "Copy stdin to stdout with secrets replaced by [REDACTED]",
        .details = "Secrets are known by their shape, by the name or flag before them, and by the\n"
                   "values of your own secret-named variables, such as GH_TOKEN. Each line is\n"
                   "written as soon as it is whole. No engine is needed.\n",
        .run = redact,
    },
    {0},
};
