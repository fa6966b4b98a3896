#include "gate/journal.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/json.h"
#include "gate/limits.h"
#include "protocol/gate.h"
#include "redact/redact.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OLDER GATE_LOG_NAME ".old"

enum {
    TEXT_MAX = 1024
};

static size_t whole_lines(const struct buf *text)
{
    const char *last = text->len ? memrchr(text->data, '\n', text->len) : NULL;
    return last ? (size_t)(last - text->data) + 1 : 0;
}

static void read_lines(int folder, const char *name, struct buf *lines)
{
    struct err ignored;
    OWNED_BUF struct buf text = BUF_CAPPED(LIMIT_LOG_BYTES);
    if (file_read_beneath(folder, name, &text, &ignored))
        buf_add_bytes(lines, text.data, whole_lines(&text));
}

/* A gate that died, or a full disk, may have left half a line. */
static bool resume(struct journal *journal)
{
    OWNED_BUF struct buf lines = {0};
    read_lines(journal->folder, GATE_LOG_NAME, &lines);
    fd_close(&journal->file);
    journal->size = lines.len;
    journal->file = openat(journal->folder, GATE_LOG_NAME,
                           O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
    return journal->file >= 0 && ftruncate(journal->file, (off_t)lines.len) == 0;
}

bool journal_open(struct journal *journal, const char *folder, struct err *err)
{
    *journal = (struct journal){.folder = dir_open(folder, err), .file = -1};
    journal->redactor = redactor_new();
    return journal->folder >= 0 &&
           (resume(journal) || err_sys(err, "cannot write %s/" GATE_LOG_NAME, folder));
}

void journal_close(struct journal *journal)
{
    fd_close(&journal->folder);
    fd_close(&journal->file);
    redactor_free(&journal->redactor);
}

static void append(struct journal *journal, const struct buf *line)
{
    if (journal->size + line->len > LIMIT_LOG_BYTES) {
        (void)renameat(journal->folder, GATE_LOG_NAME, journal->folder, OLDER);
        (void)resume(journal);
    }
    if (fd_write_all(journal->file, line->data, line->len))
        journal->size += line->len;
    else
        (void)resume(journal);
}

/* It is shortened last, since half a secret would no longer be recognised. */
static json_t *harmless(struct journal *journal, const struct buf *spellings, const char *text)
{
    if (!text)
        return NULL;
    OWNED_BUF struct buf masked = {0};
    OWNED_BUF struct buf redacted = {0};
    OWNED_BUF struct buf printable = {0};
    size_t length = 0;
    for (const char *found;
         masked.len < TEXT_MAX && (found = spellings_find(spellings, text, &length));
         text = found + length) {
        buf_add_bytes(&masked, text, (size_t)(found - text));
        buf_add(&masked, "[masked]");
    }
    if (masked.len < TEXT_MAX)
        buf_add(&masked, text);
    redact_all(journal->redactor, buf_str(&masked), masked.len, &redacted);
    buf_truncate(&redacted, TEXT_MAX);
    buf_add_printable(&printable, buf_str(&redacted), redacted.len);
    return json_text(buf_str(&printable));
}

void journal_write(struct journal *journal, const struct vault *vault,
                   const struct decision *decision)
{
    OWNED_BUF struct buf spellings = {0};
    vault_spellings(vault, NULL, &spellings);
    OWNED char *path =
        decision->path ? str_ndup(decision->path, strcspn(decision->path, "?#;")) : NULL;
    OWNED_JSON json_t *entry = json_pack(
        "{s:s,s:s,s:o,s:i,s:s*,s:o*,s:o*,s:o*}", "time", clock_iso(clock_wall_us()).text,
        "decision", decision->outcome, "host",
        harmless(journal, &spellings, decision->target->host), "port", (int)decision->target->port,
        "method", decision->method, "path", harmless(journal, &spellings, path), "masked",
        decision->masked ? json_text(decision->masked) : NULL, "reason",
        harmless(journal, &spellings, decision->reason));
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, entry, JSON_COMPACT);
    buf_add_char(&line, '\n');
    append(journal, &line);
    if (journal->listener)
        journal->listener(journal->context, &line);
}

void journal_read(const struct journal *journal, struct buf *lines)
{
    read_lines(journal->folder, OLDER, lines);
    read_lines(journal->folder, GATE_LOG_NAME, lines);
}
