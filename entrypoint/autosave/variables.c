/* Variables that were exported, changed or unset at a prompt. What a shell was started with, or got
 * from its start-up files, is not in the log. */
#include "entrypoint/autosave/kind.h"
#include "entrypoint/autosave/scan.h"
#include "entrypoint/autosave/shells.h"

#include <string.h>

enum {
    PLAIN_WORD_MAX = 10
};

struct entry {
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
static bool next_entry(const struct buf *log, size_t *at, struct entry *entry)
{
    const char *name = "-", *old = "-";
    while (*at < log->len) {
        const char *field = log->data + *at;
        *at += strlen(field) + 1;
        if (*at <= log->len && !is_value(name) && is_value(old) && is_value(field)) {
            *entry = (struct entry){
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
    struct entry entry;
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
    struct err ignored;
    struct entry entry;
    (void)read_log(autosave, &log, &ignored);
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
