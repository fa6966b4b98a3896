#include "run/record/record.h"

#include "events/events.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define META_DRAFT ".meta"
#define EXIT_DRAFT ".exit"
#define FORMAT "1"

enum {
    META_MAX = 1 << 20,
    NETWORK_MAX = 64 << 20,
    WARNINGS_ON_FULL_DISK = 1500 /* bytes, which fit the block that the draft holds */
};

const struct record_log record_logs[2] = {
    {"stdout.log", "STDOUT_BYTES"},
    {"stderr.log", "STDERR_BYTES"},
};

int runs_folder_make(const struct layout *layout, struct err *err)
{
    OWNED_FD int inbox = layout_open_ignored(layout, layout->inbox, err);
    OWNED_FD int runs = inbox < 0 ? -1 : dir_make_beneath(inbox, RUNS_FOLDER, 0700, err);
    OWNED_BUF struct buf format = {0};
    buf_add(&format, FORMAT "\n");
    if (runs >= 0 &&
        (file_exists(runs, RUNS_MARKER) || file_write_new(runs, RUNS_MARKER, &format, 0600, err) ||
         err->cause == EEXIST))
        return fd_move(&runs);
    err_context(err, "preparing the inbox");
    return -1;
}

bool runs_folder_open(const struct layout *layout, int *runs, struct err *err)
{
    OWNED char *path = path_join(layout->inbox, RUNS_FOLDER);
    *runs = layout_open(layout, path, 0, err);
    return *runs >= 0 || err->cause == ENOENT;
}

char *record_new_id(void)
{
    int64_t now = clock_wall_us();
    return str_fmt("%s-%06d-%lx", clock_compact(now).text, (int)(now % 1000000),
                   (unsigned long)getpid());
}

static void record_locate(const struct layout *layout, const char *id, struct record *record)
{
    record->id = str_dup(id);
    record->path = str_fmt("%s/" RUNS_FOLDER "/%s", layout->inbox, id);
}

static bool write_first_files(const struct record *record, const struct run_request *request,
                              struct err *err)
{
    OWNED_BUF struct buf command = {0};
    OWNED_BUF struct buf meta = {0};
    OWNED_BUF struct buf status = {0};
    buf_add_shell_words(&command, request->argv.items);
    buf_add_char(&command, '\n');
    record_render_meta(record, &meta);
    buf_add_char(&status, '\n');
    return file_write_new(record->folder, META_DRAFT, &meta, 0600, err) &&
           file_write_new(record->folder, EXIT_DRAFT, &status, 0600, err) &&
           file_write_new(record->folder, RECORD_COMMAND, &command, 0600, err);
}

bool record_create(const struct layout *layout, const char *id, const struct run_request *request,
                   struct record *record, struct err *err)
{
    OWNED_FD int runs = runs_folder_make(layout, err);
    if (runs < 0)
        return false;
    record_locate(layout, id, record);
    record_set(record, "FORMAT", FORMAT);
    record_set(record, "RUN_ID", id);
    record_set(record, "WORKDIR", request->workdir);
    record_set(record, "WORKSPACE", layout->workspace);
    record_set_count(record, "LOG_LIMIT", layout->config->log_limit);
    record_set(record, "STARTED_AT", clock_iso(clock_wall_us()).text);
    if (mkdirat(runs, id, 0700) < 0)
        return err_sys(err, "cannot create %s", record->path);
    record->folder = dir_open_beneath(runs, id, err);
    if (record->folder >= 0) /* see is_orphan in lock.c */
        (void)flock(record->folder, LOCK_SH | LOCK_NB);
    return record->folder >= 0 && write_first_files(record, request, err);
}

void record_discard(const struct layout *layout, struct record *record)
{
    OWNED_FD int runs = -1;
    if (record->folder >= 0 && runs_folder_open(layout, &runs, ERR_IGNORED) && runs >= 0)
        (void)dir_remove_tree(runs, record->id, ERR_IGNORED);
}

bool record_open(const struct layout *layout, int runs, const char *id, struct record *record,
                 struct err *err)
{
    record_free(record);
    record_locate(layout, id, record);
    record->folder = dir_open_beneath(runs, id, err);
    if (record->folder < 0)
        return false;
    /* The draft first: it is renamed to the other. With neither, the run died as it was born. */
    OWNED_BUF struct buf text = BUF_CAPPED(META_MAX);
    record_set(record, "RUN_ID", id);
    record_set(record, "FORMAT", FORMAT);
    if (!file_read_beneath(record->folder, META_DRAFT, &text, err) &&
        !file_read_beneath(record->folder, RECORD_META, &text, err))
        return err->cause == ENOENT;
    bool ok = record_parse_meta(&text, record, err);
    /* A draft may have been read while it was being rewritten. */
    if (!file_exists(record->folder, RECORD_META))
        record_set(record, "OUTCOME", "");
    return ok || !*record_text(record, "OUTCOME");
}

void record_free(struct record *record)
{
    free(record->id);
    free(record->path);
    fd_close(&record->folder);
    strs_free(&record->meta);
    strs_free(&record->warnings);
    *record = RECORD_NONE;
}

void record_save_draft(const struct record *record)
{
    OWNED_BUF struct buf meta = {0};
    record_render_meta(record, &meta);
    (void)file_publish(record->folder, META_DRAFT, &meta, 0600, ERR_IGNORED);
}

bool record_is_finished(const struct record *record)
{
    return file_exists(record->folder, RECORD_EXIT_CODE);
}

/* Overwrites the draft in place, which needs no new block, then renames it. */
static bool publish(int folder, const char *draft, const char *name, const struct buf *content,
                    struct err *err)
{
    OWNED_FD int file = openat(folder, draft, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat before;
    bool written =
        file >= 0 && fstat(file, &before) == 0 && fd_write_all(file, content->data, content->len) &&
        ((size_t)before.st_size <= content->len || ftruncate(file, (off_t)content->len) == 0);
    return (written && renameat(folder, draft, folder, name) == 0) ||
           err_sys(err, "cannot write %s", name);
}

static bool publish_meta(const struct record *record, struct err *err)
{
    OWNED_BUF struct buf meta = {0};
    record_render_meta(record, &meta);
    return publish(record->folder, META_DRAFT, RECORD_META, &meta, err);
}

static bool publish_status(const struct record *record, struct err *err)
{
    OWNED_BUF struct buf status = {0};
    buf_addf(&status, "%s\n", record_text(record, "EXIT_CODE"));
    return publish(record->folder, EXIT_DRAFT, RECORD_EXIT_CODE, &status, err);
}

bool record_finish(struct record *record, struct err *err)
{
    if (!publish_meta(record, err)) {
        OWNED_STRS struct strs warnings = {0};
        record_get_warnings(record, &warnings);
        record_set_warnings(record, &warnings, WARNINGS_ON_FULL_DISK);
        if (!publish_meta(record, err))
            return err_context(err, "finishing %s", record->path);
    }
    const char *workspace = record_text(record, "WORKSPACE");
    OWNED_FD int log = *workspace ? events_lock(workspace, err) : -1;
    if (!publish_status(record, err))
        return err_context(err, "finishing %s", record->path);
    record->lacks_event =
        *workspace && (log < 0 || !record_add_event(record, log, EVENT_RUN_FINISHED, err));
    return true;
}

/* A run's facts: in memory, in meta.env and as JSON. */

static const struct {
    const char *name;
    enum {
        TEXT,
        NUMBER,
        FLAG,
        LIST, /* of strings, as JSON on one line */
        MAP,  /* likewise */
        MAYBE /* a flag, or empty where it does not apply */
    } type;
} meta_rows[] = {
    {"FORMAT", NUMBER},       {"RUN_ID", TEXT},
    {"LOGIN", TEXT},          {"CONTAINER", TEXT},
    {"IMAGE_ID", TEXT},       {"WORKDIR", TEXT},
    {"STARTED_AT", TEXT},     {"FINISHED_AT", TEXT},
    {"DURATION_MS", NUMBER},  {"CPU_MS", NUMBER},
    {"PEAK_RSS_KB", NUMBER},  {"LEFTOVERS", NUMBER},
    {"STDOUT_BYTES", NUMBER}, {"STDERR_BYTES", NUMBER},
    {"LOG_LIMIT", NUMBER},    {"TRUNCATED", FLAG},
    {"LOG_HEAD", NUMBER},     {"ARTIFACTS_LEFT_OUT", NUMBER},
    {"OUT_OF_MEMORY", FLAG},  {"REASON", TEXT},
    {"WARNINGS", LIST},       {"NAME", TEXT},
    {"LABELS", MAP},          {"WORKSPACE", TEXT},
    {"SCRATCH_ID", TEXT},     {"BASE_COMMIT", TEXT},
    {"SCRATCH_KEPT", MAYBE},  {"PATCH_COMPLETE", MAYBE},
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

void record_set_json(struct record *record, const char *name, json_t *value)
{
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, value, JSON_COMPACT);
    record_set(record, name, buf_str(&line));
}

json_t *record_labels(const struct record *record)
{
    OWNED_JSON json_t *labels = json_loads(record_text(record, "LABELS"), 0, NULL);
    return json_is_object(labels) ? json_incref(labels) : json_object();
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
    record_set_json(record, "WARNINGS", list);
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
    static const char *const unset[] = {
        [TEXT] = "", [NUMBER] = "0", [FLAG] = "0", [LIST] = "[]", [MAP] = "{}", [MAYBE] = ""};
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
    OWNED_ARENA struct arena arena = {0};
    OWNED_ENVFILE_ENTRIES struct envfile_entries entries = {0};
    if (!envfile_parse(buf_str(text), text->len, RECORD_META, &arena, &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        OWNED char *value = expand_value(entries.items[i].raw, NULL, err);
        if (!value)
            return false;
        record_set(record, entries.items[i].name, value);
    }
    return true;
}

json_t *record_network(const struct record *record)
{
    OWNED_BUF struct buf text = BUF_CAPPED(NETWORK_MAX);
    return file_read_beneath(record->folder, RECORD_NETWORK, &text, ERR_IGNORED)
               ? json_from_buf(&text)
               : NULL;
}

static json_t *fact_to_json(const struct record *record, size_t row)
{
    const char *name = meta_rows[row].name, *text = record_text(record, name);
    int64_t count = record_count(record, name);
    bool is_known = *record_text(record, "OUTCOME") || str_eq(name, "FORMAT");
    switch (meta_rows[row].type) {
    case TEXT:
        return json_text(*text ? text : NULL);
    case LIST:
        return parse_list(text);
    case MAP:
        return record_labels(record);
    case MAYBE:
        return *text ? json_boolean(count) : json_null();
    case FLAG:
        return is_known ? json_boolean(count) : json_null();
    default:
        return is_known ? json_integer(count) : json_null();
    }
}

/* Those that are in names, or with NULL all. */
static json_t *facts_to_json(const struct record *record, const char *names)
{
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(meta_rows); i++) {
        if (names && !strstr(names, meta_rows[i].name))
            continue;
        OWNED char *key = str_dup(meta_rows[i].name);
        str_lower(key);
        json_object_set_new(object, key, fact_to_json(record, i));
    }
    return object;
}

bool record_add_event(const struct record *record, int log, const char *type, struct err *err)
{
    const char *names = str_eq(type, EVENT_RUN_STARTED)
                            ? "NAME LABELS SCRATCH_ID"
                            : "NAME LABELS SCRATCH_ID OUTCOME EXIT_CODE SCRATCH_KEPT";
    return events_append(log, type, record->id, facts_to_json(record, names), err);
}

static void list_artifacts(int parent, const char *name, const char *prefix, json_t *paths)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && *prefix)
        json_array_append_new(paths, json_text(prefix));
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = str_fmt("%s%s%s", prefix, *prefix ? "/" : "", names.items[i]);
        list_artifacts(folder, names.items[i], path, paths);
    }
}

json_t *record_to_json(const struct record *record)
{
    bool running = !*record_text(record, "OUTCOME");
    json_t *object = facts_to_json(record, NULL), *artifacts = json_array();
    if (!running)
        list_artifacts(record->folder, RECORD_ARTIFACTS, "", artifacts);
    json_object_set_new(object, "artifacts", artifacts);
    if (running)
        json_object_set_new(object, "outcome", json_string("running"));
    OWNED_BUF struct buf command = BUF_CAPPED((size_t)FRAME_REQUEST_MAX * 4);
    if (file_read_beneath(record->folder, RECORD_COMMAND, &command, ERR_IGNORED) && command.len)
        buf_truncate(&command, command.len - 1);
    json_object_set_new(object, "command", json_text(buf_str(&command)));
    json_object_set_new(object, "folder", json_text(record->path));
    json_object_set_new(object, "hosts", json_null());
    json_object_set_new(object, "github_writes", json_null());
    OWNED_JSON json_t *network = record_network(record);
    json_object_update(object, network);
    return object;
}
