#include "run/record/record.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Far more is filtered than shown, so that a key that began earlier is still recognised. */
enum {
    WINDOW = 128 << 10,
    SHOWN_BYTES = 6000,
    SHOWN_LINES = 40
};

char *summary_sentence(const struct run_result *result)
{
    if (result->out_of_memory && !*result->reason)
        return str_dup("a process was killed for lack of memory");
    if (result->outcome == OUTCOME_TIMEOUT)
        return str_dup("the command timed out");
    return str_dup(result->reason);
}

static void add_row(struct buf *out, const char *label, const char *text, struct redactor *redactor)
{
    if (!*text)
        return;
    OWNED_BUF struct buf clean = {0};
    redact_all(redactor, text, strlen(text), &clean);
    buf_addf(out, "- %s: ", label);
    buf_add_markdown_span(out, buf_str(&clean));
    buf_add_char(out, '\n');
}

static void add_facts(struct buf *out, const struct record *record, struct redactor *redactor)
{
    buf_addf(out, "# Run %s: %s, status %s\n\n", record->id, record_text(record, "OUTCOME"),
             record_text(record, "EXIT_CODE"));
    add_row(out, "Reason", record_text(record, "REASON"), redactor);
    add_row(out, "Name", record_text(record, "NAME"), redactor);
    add_row(out, "Working folder", record_text(record, "WORKDIR"), redactor);
    add_row(out, "Scratch sandbox", record_text(record, "SCRATCH_ID"), redactor);
    add_row(out, "Base commit", record_text(record, "BASE_COMMIT"), redactor);
    buf_addf(out, "- Started %s; took %lld ms, %lld ms of CPU and %lld KiB of memory at most\n",
             record_text(record, "STARTED_AT"), (long long)record_count(record, "DURATION_MS"),
             (long long)record_count(record, "CPU_MS"),
             (long long)record_count(record, "PEAK_RSS_KB"));
    if (record_count(record, "LEFTOVERS"))
        buf_addf(out, "- Processes left running, and ended: %s\n",
                 record_text(record, "LEFTOVERS"));
    OWNED_STRS struct strs warnings = {0};
    record_get_warnings(record, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        add_row(out, "Warning", warnings.items[i], redactor);
}

static void add_words(struct buf *text, json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        buf_addf(text, " %s",
                 json_is_string(json_array_get(list, i))
                     ? json_string_value(json_array_get(list, i))
                     : "");
}

static void add_hosts(struct buf *out, json_t *hosts, const char *decision, const char *label,
                      struct redactor *redactor)
{
    OWNED_STRS struct strs names = {0};
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        json_t *row = json_array_get(hosts, i);
        if (str_eq(json_text_at(row, "decision"), decision))
            strs_addf(&names, "%s:%d", json_text_at(row, "host"), (int)json_count_at(row, "port"));
    }
    OWNED char *text = strs_join(&names, " ");
    add_row(out, label, text, redactor);
}

static void add_write(struct buf *out, json_t *write, struct redactor *redactor)
{
    OWNED_BUF struct buf text = {0};
    buf_addf(&text, "%s %s%s", json_text_at(write, "method"), json_text_at(write, "host"),
             json_text_at(write, "path"));
    add_words(&text, json_at(write, "mutations"));
    add_words(&text, json_at(write, "refs"));
    if (json_count_at(write, "status"))
        buf_addf(&text, " (%d)", (int)json_count_at(write, "status"));
    add_row(out, "Write on GitHub", text.data, redactor);
}

static void add_network(struct buf *out, const struct record *record, struct redactor *redactor)
{
    OWNED_JSON json_t *network = record_network(record);
    json_t *hosts = json_at(network, "hosts"), *writes = json_at(network, "github_writes");
    OWNED_BUF struct buf others = {0};
    if (!json_array_size(hosts))
        return;
    buf_add(out, "\n## Network\n\n");
    if (json_is_true(json_at(network, "overlaps")))
        buf_add(out,
                "- Other programs ran in the sandbox meanwhile, and some of this may be theirs\n");
    add_words(&others, json_at(network, "overlapping_runs"));
    add_row(out, "Overlapping runs", others.len ? others.data + 1 : "", redactor);
    add_hosts(out, hosts, "allowed", "Reached", redactor);
    add_hosts(out, hosts, "refused", "Refused", redactor);
    add_hosts(out, hosts, "failed", "Failed", redactor);
    for (size_t i = 0; i < json_array_size(writes); i++)
        add_write(out, json_array_get(writes, i), redactor);
}

/* Where the part of text to show begins. */
static size_t tail_start(const struct buf *text)
{
    size_t start = text->len;
    for (int lines = 0; start && text->len - start < SHOWN_BYTES; start--)
        if (text->data[start - 1] == '\n' && start < text->len && ++lines == SHOWN_LINES)
            break;
    return start;
}

static void add_log(struct buf *out, const struct record *record, size_t which,
                    struct redactor *redactor)
{
    const char *name = record_logs[which].file;
    struct stat info;
    OWNED_FD int file = file_open_beneath(record->folder, name, ERR_IGNORED);
    OWNED_BUF struct buf raw = BUF_CAPPED(WINDOW);
    OWNED_BUF struct buf clean = {0};
    if (file < 0 || fstat(file, &info) < 0)
        return;
    off_t gap = record_log_gap(record, which);
    off_t from = gap ? gap + (off_t)strlen(RUN_LOG_GAP) : 0;
    if (info.st_size - from > WINDOW)
        from = info.st_size - WINDOW;
    if (lseek(file, from, SEEK_SET) < 0 || !fd_read_all(file, &raw))
        return;
    /* The window's start, and the log's limit, may each have cut a secret past recognition. */
    if (!gap && record_count(record, record_logs[which].size_name) > info.st_size)
        while (raw.len && raw.data[raw.len - 1] != '\n')
            buf_truncate(&raw, raw.len - 1);
    if (from) {
        const char *line_end = memchr(buf_str(&raw), '\n', raw.len);
        buf_drop(&raw, line_end ? (size_t)(line_end + 1 - raw.data) : raw.len);
    }
    redact_all(redactor, buf_str(&raw), raw.len, &clean);
    size_t start = tail_start(&clean);
    bool whole = start == 0 && (off_t)raw.len == info.st_size;
    buf_addf(out, "\n## %s%s\n\n", whole ? "" : "The end of ", name);
    if (raw.len)
        buf_add_markdown_block(out, buf_str(&clean) + start, clean.len - start);
    else
        buf_add(out, "Left out: only part of a line could be shown, and it may hold a secret.\n");
}

static void add_command(struct buf *out, const struct record *record, struct redactor *redactor)
{
    OWNED_BUF struct buf raw = BUF_CAPPED((size_t)FRAME_REQUEST_MAX * 4);
    OWNED_BUF struct buf clean = {0};
    if (!file_read_beneath(record->folder, RECORD_COMMAND, &raw, ERR_IGNORED))
        return;
    OWNED_BUF struct buf typed = {0};
    /* The filter knows quotes as people type them, not as '\'' spells them inside a word. */
    for (const char *at = buf_str(&raw); *at; at += str_starts(at, "'\\''") ? 4 : 1)
        buf_add_char(&typed, *at);
    redact_all(redactor, buf_str(&typed), typed.len, &clean);
    buf_add(out,
            clean.len > SHOWN_BYTES ? "\n## The start of the command\n\n" : "\n## Command\n\n");
    buf_add_markdown_block(out, buf_str(&clean), clean.len > SHOWN_BYTES ? SHOWN_BYTES : clean.len);
}

bool summary_write_record(const struct record *record, struct redactor *redactor, bool show_output,
                          struct err *err)
{
    OWNED_BUF struct buf out = {0};
    add_facts(&out, record, redactor);
    add_command(&out, record, redactor);
    add_network(&out, record, redactor);
    for (size_t i = 0; i < COUNT(record_logs) && show_output; i++)
        if (record_count(record, record_logs[i].size_name))
            add_log(&out, record, i, redactor);
    return file_write_new(record->folder, RECORD_SUMMARY, &out, 0600, err);
}
