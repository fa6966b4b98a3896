#include "gate/gate.h"

#include "redact/redact.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OLDER GATE_LOG_NAME ".old"

enum {
    TEXT_MAX = 1024,
    LISTED_MAX = 10
};

static size_t whole_lines(const struct buf *text)
{
    const char *last = text->len ? memrchr(text->data, '\n', text->len) : NULL;
    return last ? (size_t)(last - text->data) + 1 : 0;
}

static void read_lines(int folder, const char *name, struct buf *lines)
{
    OWNED_BUF struct buf text = BUF_CAPPED(LIMIT_LOG_BYTES);
    if (file_read_beneath(folder, name, &text, ERR_IGNORED))
        buf_add_bytes(lines, text.data, whole_lines(&text));
}

/* A gate that died, or a full disk, may have left half a line. */
static bool resume(struct access_log *log)
{
    OWNED_BUF struct buf lines = {0};
    read_lines(log->folder, GATE_LOG_NAME, &lines);
    fd_close(&log->file);
    log->size = lines.len;
    log->file = openat(log->folder, GATE_LOG_NAME,
                       O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
    return log->file >= 0 && ftruncate(log->file, (off_t)lines.len) == 0;
}

/* The `time_us` of the line that starts at text, or 0. In a string, the quotes would be escaped. */
static int64_t refusal_time(const char *text, size_t length)
{
    static const char key[] = ",\"time_us\":";
    const char *found = memmem(text, length, key, strlen(key));
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

/* Returns the time of the last. */
static int64_t select_refusals(const struct access_log *log, int64_t after, struct buf *out)
{
    OWNED_BUF struct buf lines = {0};
    access_log_read(log, &lines);
    for (const char *line = buf_str(&lines), *end; (end = strchr(line, '\n')); line = end + 1) {
        int64_t time = refusal_time(line, (size_t)(end - line));
        if (time > after) {
            buf_add_bytes(out, line, (size_t)(end + 1 - line));
            after = time;
        }
    }
    return after;
}

void access_log_read_refusals(const struct access_log *log, int64_t after, struct buf *lines)
{
    if (after < log->refused_at)
        select_refusals(log, after, lines);
}

bool access_log_open(struct access_log *log, const char *folder, struct err *err)
{
    *log = (struct access_log){.folder = dir_open(folder, err), .file = -1};
    log->redactor = redactor_new();
    OWNED_BUF struct buf earlier = {0};
    log->refused_at = select_refusals(log, 0, &earlier);
    return log->folder >= 0 &&
           (resume(log) || err_sys(err, "cannot write %s/" GATE_LOG_NAME, folder));
}

void access_log_close(struct access_log *log)
{
    fd_close(&log->folder);
    fd_close(&log->file);
    redactor_free(&log->redactor);
}

static void append(struct access_log *log, const struct buf *line)
{
    if (log->size + line->len > LIMIT_LOG_BYTES) {
        (void)renameat(log->folder, GATE_LOG_NAME, log->folder, OLDER);
        (void)resume(log);
    }
    if (fd_write_all(log->file, line->data, line->len))
        log->size += line->len;
    else
        (void)resume(log);
}

/* It is shortened last, since half a secret would no longer be recognised. */
static json_t *redact_field(struct access_log *log, const struct buf *encodings, const char *text)
{
    if (!text)
        return NULL;
    OWNED_BUF struct buf masked = {0};
    OWNED_BUF struct buf redacted = {0};
    OWNED_BUF struct buf printable = {0};
    size_t length = 0;
    for (const char *found;
         masked.len < TEXT_MAX && (found = secret_encodings_find(encodings, text, &length));
         text = found + length) {
        buf_add_bytes(&masked, text, (size_t)(found - text));
        buf_add(&masked, "[masked]");
    }
    if (masked.len < TEXT_MAX)
        buf_add(&masked, text);
    redact_all(log->redactor, buf_str(&masked), masked.len, &redacted);
    buf_truncate(&redacted, TEXT_MAX);
    buf_add_printable(&printable, buf_str(&redacted), redacted.len);
    return json_text(buf_str(&printable));
}

static json_t *redact_list(struct access_log *log, const struct buf *encodings,
                           const struct strs *texts)
{
    json_t *list = texts->count ? json_array() : NULL;
    for (size_t i = 0; i < texts->count && i < LISTED_MAX; i++)
        json_array_append_new(list, redact_field(log, encodings, texts->items[i]));
    if (texts->count > LISTED_MAX)
        json_array_append_new(list, json_sprintf("and %zu more", texts->count - LISTED_MAX));
    return list;
}

json_t *access_log_filter(struct access_log *log, const struct vault *vault,
                          const struct strs *texts)
{
    OWNED_BUF struct buf encodings = {0};
    vault_secret_encodings(vault, NULL, &encodings);
    return redact_list(log, &encodings, texts);
}

json_t *access_log_write(struct access_log *log, const struct vault *vault,
                         const struct decision *decision)
{
    OWNED_BUF struct buf encodings = {0};
    vault_secret_encodings(vault, NULL, &encodings);
    OWNED char *path =
        decision->path ? str_ndup(decision->path, strcspn(decision->path, "?#;")) : NULL;
    json_t *entry = json_pack("{s:s,s:s,s:o,s:i,s:s*,s:o*,s:o*,s:o*}", "time",
                              clock_iso(clock_wall_us()).text, "decision", decision->outcome,
                              "host", redact_field(log, &encodings, decision->target->host), "port",
                              (int)decision->target->port, "method", decision->method, "path",
                              redact_field(log, &encodings, path), "masked",
                              decision->masked ? json_text(decision->masked) : NULL, "reason",
                              redact_field(log, &encodings, decision->reason));
    if (decision->write && decision->write->mutations.count)
        json_object_set_new(entry, "mutations",
                            redact_list(log, &encodings, &decision->write->mutations));
    if (str_eq(decision->outcome, "refused")) { /* by which the host takes each one once */
        int64_t now = clock_wall_us();
        log->refused_at = now > log->refused_at ? now : log->refused_at + 1;
        json_object_set_new(entry, "time_us", json_integer(log->refused_at));
    }
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, entry, JSON_COMPACT);
    buf_add_char(&line, '\n');
    append(log, &line);
    return entry;
}

void access_log_read(const struct access_log *log, struct buf *lines)
{
    read_lines(log->folder, OLDER, lines);
    read_lines(log->folder, GATE_LOG_NAME, lines);
}
