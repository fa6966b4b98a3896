/* A run's facts: in memory, in meta.env and as JSON. */
#include "workspace/record.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/number.h"
#include "workspace/expand.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *name;
    enum {
        TEXT,
        NUMBER,
        FLAG
    } type;
} meta_rows[] = {
    {"FORMAT", NUMBER},       {"RUN_ID", TEXT},         {"LOGIN", TEXT},
    {"CONTAINER", TEXT},      {"IMAGE_ID", TEXT},       {"WORKDIR", TEXT},
    {"STARTED_AT", TEXT},     {"FINISHED_AT", TEXT},    {"DURATION_MS", NUMBER},
    {"CPU_MS", NUMBER},       {"PEAK_RSS_KB", NUMBER},  {"LEFTOVERS", NUMBER},
    {"STDOUT_BYTES", NUMBER}, {"STDERR_BYTES", NUMBER}, {"LOG_LIMIT", NUMBER},
    {"TRUNCATED", FLAG},      {"OUT_OF_MEMORY", FLAG},  {"REASON", TEXT},
    {"EXIT_CODE", NUMBER},    {"OUTCOME", TEXT},
};

const char *record_text(const struct record *record, const char *name)
{
    const char *value = strs_value(&record->meta, name);
    return value ? value : "";
}

int64_t record_count(const struct record *record, const char *name)
{
    int64_t count = 0;
    return parse_count(record_text(record, name), INT64_MAX, &count) ? count : 0;
}

void record_set(struct record *record, const char *name, const char *value)
{
    OWNED_BUF struct buf assignment = {0};
    buf_add(&assignment, name);
    buf_add_char(&assignment, '=');
    buf_add_printable_lines(&assignment, value, strlen(value));
    strs_assign(&record->meta, assignment.data);
}

void record_set_count(struct record *record, const char *name, int64_t value)
{
    OWNED char *text = str_fmt("%lld", (long long)value);
    record_set(record, name, text);
}

void record_set_result(struct record *record, const struct run_result *result)
{
    record_set(record, "FINISHED_AT", clock_iso(clock_wall_us()).text);
    record_set_count(record, "CPU_MS", result->cpu_ms);
    record_set_count(record, "PEAK_RSS_KB", result->peak_rss_kb);
    record_set_count(record, "LEFTOVERS", result->leftovers);
    record_set_count(record, "OUT_OF_MEMORY", result->out_of_memory);
    record_set(record, "REASON", result->reason);
    record_set_count(record, "EXIT_CODE", result->status);
    record_set(record, "OUTCOME", outcome_name(result->outcome));
}

void record_render_meta(const struct record *record, struct buf *out)
{
    for (size_t i = 0; i < COUNT(meta_rows); i++) {
        const char *value = record_text(record, meta_rows[i].name);
        buf_add(out, meta_rows[i].name);
        buf_add_char(out, '=');
        buf_add_shell_word(out, *value || meta_rows[i].type == TEXT ? value : "0");
        buf_add_char(out, '\n');
    }
}

bool record_parse_meta(const struct buf *text, struct record *record, struct err *err)
{
    OWNED_POOL struct pool pool = {0};
    OWNED_ENTRIES struct entries entries = {0};
    if (!envfile_parse(buf_str(text), text->len, RECORD_META, &pool, &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        OWNED char *value = expand_value(entries.items[i].raw, NULL, err);
        if (!value)
            return false;
        record_set(record, entries.items[i].name, value);
    }
    return true;
}

json_t *record_to_json(const struct record *record)
{
    bool running = !*record_text(record, "OUTCOME");
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(meta_rows); i++) {
        const char *name = meta_rows[i].name, *text = record_text(record, name);
        int64_t count = record_count(record, name);
        OWNED char *key = str_dup(name);
        for (char *at = key; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        json_t *value = meta_rows[i].type == TEXT            ? json_text(*text ? text : NULL)
                        : running && !str_eq(name, "FORMAT") ? json_null()
                        : meta_rows[i].type == FLAG          ? json_boolean(count)
                                                             : json_integer(count);
        json_object_set_new(object, key, value);
    }
    if (running)
        json_object_set_new(object, "outcome", json_string("running"));
    struct err ignored;
    OWNED_BUF struct buf command = BUF_CAPPED((size_t)FRAME_REQUEST_MAX * 4);
    if (file_read_beneath(record->folder, RECORD_COMMAND, &command, &ignored) && command.len)
        buf_truncate(&command, command.len - 1);
    json_object_set_new(object, "command", json_text(buf_str(&command)));
    json_object_set_new(object, "folder", json_text(record->path));
    return object;
}
