/* What interactive shells have recorded: their history, and changed variables. */
#include "entrypoint/autosave/kind.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SAVED_HISTORY ".sandbox_history" /* in the home */
#define SAVED_HISTORY_EARLIER "recall"   /* in the state folder: that file as this boot found it */
/* Older than any shell, so that `history -w` cannot pass an earlier boot off as this one. */
#define SAVED_HISTORY_STAMP "#1\n"

enum {
    SAVED_HISTORY_MAX = 256 << 10,
    PLAIN_WORD_MAX = 10,
};

struct history_entry {
    long long time;
    size_t order;
    const char *text;
    size_t length;
};

struct history_entries {
    struct history_entry *items;
    size_t count;
    struct arena texts;
};

static bool is_timestamp(const char *line)
{
    return line[0] == '#' && isdigit((unsigned char)line[1]) &&
           line[1 + strspn(line + 1, "0123456789")] == '\n';
}

/* Leaving the shell teaches nothing, and must not make an idle sandbox write a folder. */
static bool is_exit_command(const char *text, size_t length)
{
    return (length == 5 && str_starts(text, "exit\n")) ||
           (length == 7 && str_starts(text, "logout\n"));
}

/* A command runs from its time stamp to the next. A last line with no newline is still being
 * written. */
static void add_shell(struct history_entries *entries, const char *text, long long started)
{
    long long time = started;
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        if (is_timestamp(text)) {
            time = strtoll(text + 1, NULL, 10);
            continue;
        }
        for (const char *next; !is_timestamp(end + 1) && (next = strchr(end + 1, '\n'));)
            end = next;
        size_t length = (size_t)(end + 1 - text), count = entries->count;
        if (time < started || is_exit_command(text, length))
            continue;
        if ((count & (count - 1)) == 0)
            entries->items = mem_resize(entries->items, 2 * count + 1, sizeof *entries->items);
        entries->items[entries->count++] = (struct history_entry){time, count, text, length};
    }
}

static int by_time(const void *left, const void *right)
{
    const struct history_entry *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void history_read(const struct autosave *autosave, struct history *history)
{
    OWNED_STRS struct strs paths = {0};
    struct history_entries entries = {0};
    scan_paths(autosave->state, SHELLS "/*.history", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        OWNED_BUF struct buf text = {0};
        if (scan_file(paths.items[i], SCAN_DATABASE_MAX, &text, ERR_IGNORED))
            add_shell(&entries, arena_keep(&entries.texts, buf_take(&text)),
                      strtoll(path_name(paths.items[i]), NULL, 10));
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, by_time);
    /* One stream, because a key pasted at the prompt becomes many commands. */
    for (size_t i = 0; i < entries.count; i++)
        redactor_feed(autosave->redactor, entries.items[i].text, entries.items[i].length,
                      &history->text);
    redactor_finish(autosave->redactor, &history->text);
    history->count = entries.count;
    free(entries.items);
    arena_free(&entries.texts);
}

static void add_earlier(struct buf *saved_history, const char *text)
{
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        buf_add(saved_history, SAVED_HISTORY_STAMP);
        buf_add_bytes(saved_history, text, (size_t)(end + 1 - text));
    }
    if (saved_history->len > SAVED_HISTORY_MAX) {
        const char *cut = strstr(saved_history->data + saved_history->len - SAVED_HISTORY_MAX,
                                 "\n" SAVED_HISTORY_STAMP);
        buf_drop(saved_history, cut ? (size_t)(cut + 1 - saved_history->data) : saved_history->len);
    }
}

/* A convenience: a save does not fail over it. */
void history_save_copy(const struct autosave *autosave, const struct history *history)
{
    OWNED_FD int home = dir_open(autosave->home, ERR_IGNORED);
    OWNED_FD int state = dir_open(autosave->state, ERR_IGNORED);
    OWNED_BUF struct buf present = BUF_CAPPED(SAVED_HISTORY_MAX);
    OWNED_BUF struct buf saved_history = {0};
    if (!history->count || home < 0 || state < 0)
        return;
    if (!file_read_beneath(home, SAVED_HISTORY, &present, ERR_IGNORED))
        buf_free(&present);
    if (!file_exists(state, SAVED_HISTORY_EARLIER))
        (void)file_publish(state, SAVED_HISTORY_EARLIER, &present, 0600, ERR_IGNORED);
    if (!file_read_beneath(state, SAVED_HISTORY_EARLIER, &saved_history, ERR_IGNORED))
        return;
    add_earlier(&saved_history, buf_str(&history->text));
    if (!str_eq(buf_str(&saved_history), buf_str(&present)))
        (void)file_publish(home, SAVED_HISTORY, &saved_history, 0600, ERR_IGNORED);
}

/* Variables that were exported, changed or unset at a prompt. What a shell was started with, or got
 * from its start-up files, is not in the log. */

struct log_entry {
    const char *name;
    const char *values[2]; /* old and new; NULL when unset */
};

static bool read_log(const struct autosave *autosave, struct buf *log, struct err *err)
{
    OWNED char *path = str_fmt("%s/" SHELLS "/" SHELLS_VARIABLES, autosave->state);
    return scan_file(path, SCAN_DATABASE_MAX, log, err);
}

static bool is_value(const char *field)
{
    return *field == '=' || str_eq(field, "-");
}

/* Passes over an entry that was cut short, or is still being written. */
static bool next_entry(const struct buf *log, size_t *at, struct log_entry *entry)
{
    const char *name = "-", *old = "-";
    while (*at < log->len) {
        const char *field = log->data + *at;
        *at += strlen(field) + 1;
        if (*at <= log->len && !is_value(name) && is_value(old) && is_value(field)) {
            *entry = (struct log_entry){
                name, {*old == '=' ? old + 1 : NULL, *field == '=' ? field + 1 : NULL}};
            return true;
        }
        name = old;
        old = field;
    }
    return false;
}

static bool is_secret(const char *name)
{
    return redact_name_is_secret(name, strlen(name));
}

static struct item item_of(const char *name, const char *value)
{
    return (struct item){
        .name = name,
        .version = is_secret(name) ? "[REDACTED]" : value,
        .fingerprint = value,
        .absent = !value,
    };
}

static bool record(const struct autosave *autosave, struct changes *changes, struct err *err)
{
    OWNED_BUF struct buf log = {0};
    if (!read_log(autosave, &log, err))
        return false;
    OWNED_JSON json_t *seen = json_object();
    struct log_entry entry;
    for (size_t at = 0; next_entry(&log, &at, &entry);) {
        if (!json_object_get(seen, entry.name))
            items_add(&changes->before, item_of(entry.name, entry.values[0]));
        json_object_set_new_nocheck(seen, entry.name, json_true());
        items_add(&changes->after, item_of(entry.name, entry.values[1]));
    }
    items_sort_unique(&changes->before);
    items_sort_unique(&changes->after);
    return !changes->after.overflowed || err_set(err, "they changed over %d times", ITEMS_MAX);
}

/* A password like "postgres" would take innocent words with it, and give itself away by that. */
static void add_secrets(struct redactor *redactor, const char *value)
{
    size_t length = strlen(value);
    if (length > PLAIN_WORD_MAX || strspn(value, "abcdefghijklmnopqrstuvwxyz") < length)
        redactor_add_secret(redactor, value, length);
}

void variables_add_secrets(const struct autosave *autosave)
{
    for (size_t i = 0; i < autosave->env->count; i++) {
        const char *assignment = autosave->env->items[i], *equals = strchr(assignment, '=');
        if (equals && redact_name_is_secret(assignment, (size_t)(equals - assignment)))
            add_secrets(autosave->redactor, equals + 1);
    }
    OWNED_BUF struct buf log = {0};
    struct log_entry entry;
    (void)read_log(autosave, &log, ERR_IGNORED);
    for (size_t at = 0; next_entry(&log, &at, &entry);)
        for (size_t i = 0; i < COUNT(entry.values); i++)
            if (entry.values[i] && is_secret(entry.name))
                add_secrets(autosave->redactor, entry.values[i]);
}

static const char *replay(const struct change *change, struct strs *command)
{
    (void)change;
    (void)command;
    return "a script cannot set its caller's variables";
}

const struct kind kind_variables = {
    .name = "env",
    .title = "Variables",
    .noun = "variable",
    .assigns = true,
    .record = record,
    .replay = replay,
};
