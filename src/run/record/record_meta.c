/* A run's facts: in memory, in meta.env and as JSON. */
#include "run/record/record.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/parse.h"
#include "config/expand.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *name;
    enum {
        TEXT,
        NUMBER,
        FLAG,
        LIST /* of strings, as JSON on one line */
    } type;
} meta_rows[] = {
    {"FORMAT", NUMBER},       {"RUN_ID", TEXT},         {"LOGIN", TEXT},
    {"CONTAINER", TEXT},      {"IMAGE_ID", TEXT},       {"WORKDIR", TEXT},
    {"STARTED_AT", TEXT},     {"FINISHED_AT", TEXT},    {"DURATION_MS", NUMBER},
    {"CPU_MS", NUMBER},       {"PEAK_RSS_KB", NUMBER},  {"LEFTOVERS", NUMBER},
    {"STDOUT_BYTES", NUMBER}, {"STDERR_BYTES", NUMBER}, {"LOG_LIMIT", NUMBER},
    {"TRUNCATED", FLAG},      {"LOG_HEAD", NUMBER},     {"ARTIFACTS_LEFT_OUT", NUMBER},
    {"OUT_OF_MEMORY", FLAG},  {"REASON", TEXT},         {"WARNINGS", LIST},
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

int64_t record_log_gap(const struct record *record, size_t which)
{
    int64_t limit = record_count(record, "LOG_LIMIT"), head = record_count(record, "LOG_HEAD");
    return record_count(record, record_logs[which].size_name) > limit && head < limit ? head : 0;
}

void record_set_result(struct record *record, const struct run_result *result)
{
    record_set(record, "FINISHED_AT", clock_iso(clock_wall_us()).text);
    record_set_count(record, "CPU_MS", result->cpu_ms);
    record_set_count(record, "PEAK_RSS_KB", result->peak_rss_kb);
    record_set_count(record, "LEFTOVERS", result->leftovers);
    record_set_count(record, "ARTIFACTS_LEFT_OUT", result->artifacts_left_out);
    record_set_count(record, "OUT_OF_MEMORY", result->out_of_memory);
    record_set(record, "REASON", result->reason);
    record_set_count(record, "EXIT_CODE", result->status);
    record_set(record, "OUTCOME", run_outcome_name(result->outcome));
}

void record_set_warnings(struct record *record, const struct strs *warnings, size_t room)
{
    OWNED_JSON json_t *list = json_array();
    size_t left = warnings->count;
    /* The last ones tell how the run ended, so they are the ones to keep. */
    for (; left; left--) {
        OWNED_BUF struct buf text = {0};
        buf_add_printable(&text, warnings->items[left - 1], strlen(warnings->items[left - 1]));
        if (text.len >= room)
            break;
        room -= text.len + 1;
        json_array_insert_new(list, 0, json_text(buf_str(&text)));
    }
    if (left)
        json_array_insert_new(list, 0, json_sprintf("%zu earlier warnings did not fit", left));
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, list, JSON_COMPACT);
    record_set(record, "WARNINGS", line.data);
}

static json_t *parse_list(const char *text)
{
    OWNED_JSON json_t *list = json_loads(text, 0, NULL);
    return json_is_array(list) ? json_incref(list) : json_array();
}

void record_get_warnings(const struct record *record, struct strs *warnings)
{
    OWNED_JSON json_t *list = parse_list(record_text(record, "WARNINGS"));
    json_to_strs(list, warnings);
}

void record_render_meta(const struct record *record, struct buf *out)
{
    static const char *const unset[] = {[TEXT] = "", [NUMBER] = "0", [FLAG] = "0", [LIST] = "[]"};
    for (size_t i = 0; i < COUNT(meta_rows); i++) {
        const char *value = record_text(record, meta_rows[i].name);
        buf_add(out, meta_rows[i].name);
        buf_add_char(out, '=');
        buf_add_shell_word(out, *value ? value : unset[meta_rows[i].type]);
        buf_add_char(out, '\n');
    }
}

bool record_parse_meta(const struct buf *text, struct record *record, struct err *err)
{
    OWNED_POOL struct pool pool = {0};
    OWNED_ENVFILE_ENTRIES struct envfile_entries entries = {0};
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
                        : meta_rows[i].type == LIST          ? parse_list(text)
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
