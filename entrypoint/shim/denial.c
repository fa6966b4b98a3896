/* One line for each denial: in the recorded run's log if there is one, else in the inbox. */
#include "base/clock.h"
#include "base/encode.h"
#include "base/fd.h"
#include "entrypoint/run/blocking.h"
#include "entrypoint/shim/shim.h"
#include "protocol/paths.h"
#include "protocol/run.h"
#include "redact/redact.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPEND (O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

enum {
    LINE_BYTES_MAX = 2000
};

static int open_log(const struct strs *ancestors)
{
    for (size_t i = 0; i < ancestors->count; i++) {
        OWNED char *path = str_fmt(PATH_BLOCK "/%s" BLOCKING_LOG, ancestors->items[i]);
        int log = open(path, APPEND);
        if (log >= 0)
            return log;
    }
    struct stat inbox;
    int log = open(PATH_INBOX "/" BLOCKED_LOG, APPEND | O_CREAT, 0600);
    /* Under sudo too, it is the user's. */
    if (log >= 0 && geteuid() == 0 && stat(PATH_INBOX, &inbox) == 0 &&
        fchown(log, inbox.st_uid, inbox.st_gid) < 0)
        return log;
    return log;
}

static void filter_secrets(const struct buf *text, struct buf *clean)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && redact_name_is_secret(*variable, (size_t)(equals - *variable)))
            redactor_add_secret(redactor, equals + 1, strlen(equals + 1));
    }
    redact_all(redactor, buf_str(text), text->len, clean);
}

/* It is cut between words, so that the host's filter still knows each for what it is. */
static void make_line(const char *denied, char *const *argv, struct buf *line)
{
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf clean = {0};
    buf_addf(&text, "%s [%s] ", clock_iso(clock_wall_us()).text, denied);
    buf_add_shell_words(&text, argv);
    filter_secrets(&text, &clean);
    buf_add_printable(line, buf_str(&clean), clean.len);
    if (line->len > LINE_BYTES_MAX) {
        buf_truncate(line, LINE_BYTES_MAX);
        const char *space = strrchr(line->data, ' ');
        buf_truncate(line, space ? (size_t)(space - line->data) : 0);
        buf_add(line, " ...");
    }
    buf_add_char(line, '\n');
}

void denial_log(const struct strs *ancestors, const char *denied, char *const *argv)
{
    OWNED_FD int log = open_log(ancestors);
    OWNED_BUF struct buf line = {0};
    struct stat info;
    if (log < 0 || fstat(log, &info) < 0 || info.st_size >= BLOCKED_LOG_MAX / 2)
        return;
    make_line(denied, argv, &line);
    (void)fd_write_all(log, line.data, line.len);
}
