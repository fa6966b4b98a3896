#include "config/settings.h"

#include "base/json.h"
#include "base/path.h"
#include "config/embedded.h"
#include "config/expand.h"
#include "config/strict.h"
#include "os/env.h"
#include "policy/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define PREFIX "SANDBOX_"
#define LIST_SEPARATORS ", \t\r\n"

static enum setting find_setting(const char *name)
{
    enum setting which = 0;
    while (which < SETTING_COUNT && !str_eq(setting_rows[which].name, name))
        which++;
    return which;
}

static const char *env_lookup(char *const *env, const char *name)
{
    for (size_t i = 0; env[i]; i++)
        if (str_starts(env[i], name) && env[i][strlen(name)] == '=')
            return env[i] + strlen(name) + 1;
    return NULL;
}

const char *settings_variable(const void *context, const char *name)
{
    const struct settings *settings = context;
    enum setting which = find_setting(name);
    if (which == SET_WORKSPACE && !settings->values[which])
        return settings->default_workspace;
    if (which < SETTING_COUNT)
        return settings->values[which];
    const char *value = strs_value(&settings->file_variables, name);
    return value ? value : env_lookup(settings->env, name);
}

static char *entry_text(const struct settings *settings, const struct envfile_entry *entry,
                        struct err *err)
{
    struct variables variables = {settings_variable, settings};
    return entry->file ? expand_value(entry->raw, &variables, err) : str_dup(entry->raw);
}

static bool check_value(const struct setting_row *row, char *value, struct err *err)
{
    for (const char *at = value; *at; at++) {
        if (iscntrl((unsigned char)*at)) {
            err_usage(err, "the value holds a line break or a control character");
            return err_hint(err, "Look for a quote that is not closed on its line.");
        }
    }
    if (strlen(value) > VALUE_MAX)
        return err_usage(err, "the value is longer than the limit of %d bytes", VALUE_MAX);
    return !*value || !row->check || row->check(value, err);
}

static char *make_list(const struct setting_row *row, const char *text, struct err *err)
{
    OWNED_STRS struct strs items = {0};
    if (!expand_words(text, LIST_SEPARATORS, NULL, &items, err))
        return NULL;
    for (size_t i = 0; i < items.count; i++)
        if (!check_value(row, items.items[i], err))
            return NULL;
    return strs_join(&items, " ");
}

/* Split before variables expand, as mounts are. Only the list's own earlier value adds items. */
static char *make_file_list(const struct settings *settings, const struct setting_row *row,
                            const struct envfile_entry *entry, struct err *err)
{
    bool literal = !entry->file;
    OWNED char *text =
        entry->file ? expand_unquote_whole(entry->raw, &literal) : str_dup(entry->raw);
    OWNED_STRS struct strs words = {0};
    OWNED_STRS struct strs items = {0};
    struct variables variables = {settings_variable, settings};
    if (!expand_words(text, LIST_SEPARATORS, literal ? NULL : &variables, &words, err))
        return NULL;
    for (size_t i = 0; i < words.count; i++)
        strs_split(&items, words.items[i], "\n");
    for (size_t i = 0; i < items.count; i++)
        if (!check_value(row, items.items[i], err))
            return NULL;
    return strs_join(&items, "\n");
}

static char *make_value(const struct settings *settings, const struct setting_row *row,
                        const struct envfile_entry *entry, struct err *err)
{
    if (row->shape == SHAPE_FILE_LIST)
        return make_file_list(settings, row, entry, err);
    OWNED char *value = entry_text(settings, entry, err);
    if (!value)
        return NULL;
    if (row->shape == SHAPE_LIST)
        return make_list(row, value, err);
    if (!check_value(row, value, err))
        return NULL;
    if (row->shape != SHAPE_TEXT && *value == '~' && value[1] && value[1] != '/') {
        err_usage(err, "~NAME does not work");
        err_hint(err, "Write ~/ for your own home folder, or the whole path.");
        return NULL;
    }
    if (row->shape != SHAPE_PATH || !*value)
        return str_dup(value);
    OWNED char *folder = entry->file ? path_parent(entry->file) : NULL;
    return env_absolute(value, folder);
}

static bool apply_setting(struct settings *settings, enum setting which,
                          const struct envfile_entry *entry, struct err *err)
{
    const struct setting_row *row = &setting_rows[which];
    const char *value = pool_keep(&settings->pool, make_value(settings, row, entry, err));
    if (value && (*value || row->empty_is_off) && !settings->from_env[which]) {
        settings->values[which] = value;
        settings->from_env[which] = !entry->file;
    }
    if (which == SET_STRICT && entry->file && value && *value)
        settings->file_is_strict = str_eq(value, "1");
    return value != NULL;
}

static void apply_mount(struct settings *settings, const struct envfile_entry *entry)
{
    for (size_t i = 0; i < settings->mounts.count; i++) {
        if (str_eq(settings->mounts.items[i].name, entry->name)) {
            settings->mounts.items[i] = *entry;
            return;
        }
    }
    envfile_entries_add(&settings->mounts, *entry);
}

static bool apply_helper(struct settings *settings, const struct envfile_entry *entry,
                         struct err *err)
{
    if (strncasecmp(entry->name, PREFIX, strlen(PREFIX)) == 0) {
        err_usage(err, "there is no such setting");
        return err_hint(err, "`sandbox help settings` lists them. Names are in upper case.");
    }
    OWNED char *text = entry_text(settings, entry, err);
    if (!text)
        return false;
    OWNED char *home_based = *text == '~' ? env_absolute(text, NULL) : NULL;
    OWNED char *assignment = str_fmt("%s=%s", entry->name, home_based ? home_based : text);
    strs_assign(&settings->file_variables, assignment);
    return true;
}

static bool apply(struct settings *settings, const struct envfile_entry *entry, struct err *err)
{
    enum setting which = find_setting(entry->name);
    if (which < SETTING_COUNT)
        return apply_setting(settings, which, entry, err) || envfile_entry_context(entry, err);
    if (str_starts(entry->name, MOUNT_PREFIX) && entry->name[strlen(MOUNT_PREFIX)]) {
        apply_mount(settings, entry);
        return true;
    }
    return !entry->file || apply_helper(settings, entry, err) || envfile_entry_context(entry, err);
}

static bool file_sets(const struct envfile_entries *entries, const char *file, const char *name)
{
    for (size_t i = 0; i < entries->count; i++)
        if (str_eq(entries->items[i].file, file) && str_eq(entries->items[i].name, name))
            return true;
    return false;
}

/* strict_file is the user's file if that sets strict mode, else NULL. */
static void add_environment(struct settings *settings, const char *strict_file,
                            struct envfile_entries *entries)
{
    for (char *const *env = settings->env; *env; env++) {
        size_t length = str_starts(*env, PREFIX) ? variable_name_length(*env) : 0;
        if (!length || (*env)[length] != '=')
            continue;
        struct envfile_entry entry = {.name = pool_keep(&settings->pool, str_ndup(*env, length)),
                                      .raw = *env + length + 1};
        if (strict_file &&
            strict_overrules(entry.name, entry.raw, file_sets(entries, strict_file, entry.name)))
            strs_add(&settings->overruled, entry.name);
        else
            envfile_entries_add(entries, entry);
    }
}

/* It adds to SANDBOX_CA_FILE, so in strict mode it yields to the file as that variable does. */
static void find_host_ca_file(struct settings *settings, const char *strict_file,
                              const struct envfile_entries *entries)
{
    const char *path = env_lookup(settings->env, "SSL_CERT_FILE");
    if (strict_file && file_sets(entries, strict_file, setting_rows[SET_CA_FILE].name))
        return;
    if (path && *path)
        settings->host_ca_file = pool_keep(&settings->pool, env_absolute(path, NULL));
}

static void find_unused(struct settings *settings, const struct envfile_entries *entries)
{
    OWNED_JSON json_t *used = json_object();
    for (size_t i = 0; i < entries->count; i++) {
        for (const char *at = entries->items[i].raw; (at = strchr(at, '$'));) {
            at += at[1] == '{' ? 2 : 1;
            OWNED char *name = str_ndup(at, variable_name_length(at));
            json_object_set_new(used, name, json_true());
        }
    }
    for (size_t i = 0; i < entries->count; i++)
        if (!str_starts(entries->items[i].name, PREFIX) &&
            !json_object_get(used, entries->items[i].name))
            envfile_entries_add(&settings->unused, entries->items[i]);
}

/* The environment's settings go first, so that $NAME in a file gives the value in force. */
static bool apply_all(struct settings *settings, const struct envfile_entries *entries,
                      struct err *err)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < entries->count; i++) {
            const struct envfile_entry *entry = &entries->items[i];
            bool is_first = !entry->file && find_setting(entry->name) < SETTING_COUNT;
            if (is_first == (pass == 0) && !apply(settings, entry, err))
                return false;
        }
    }
    return true;
}

static bool read_all(const struct settings_sources *sources, bool under_strict,
                     struct settings *settings, struct err *err)
{
    settings->env = sources->env;
    settings->default_workspace = sources->default_workspace;
    const struct embedded *shipped = embedded_find(SHIPPED_SETTINGS);
    OWNED_ENVFILE_ENTRIES struct envfile_entries entries = {0};
    struct pool *pool = &settings->pool;
    if (!envfile_parse(shipped->bytes, shipped->length, "the shipped mounts.env", pool, &entries,
                       err) ||
        !envfile_parse(sources->bytes, sources->length, sources->file, pool, &entries, err))
        return false;
    const char *strict_file = under_strict ? sources->file : NULL;
    add_environment(settings, strict_file, &entries);
    find_host_ca_file(settings, strict_file, &entries);
    find_unused(settings, &entries);
    return apply_all(settings, &entries, err);
}

bool settings_read(const struct settings_sources *sources, struct settings *settings,
                   struct err *err)
{
    if (!read_all(sources, false, settings, err))
        return false;
    if (settings->file_is_strict) {
        settings_free(settings);
        *settings = (struct settings){0};
        if (!read_all(sources, true, settings, err))
            return false;
    }
    if (strict_is_on(settings))
        strict_apply(settings);
    return true;
}

void settings_free(struct settings *settings)
{
    strs_free(&settings->overruled);
    envfile_entries_free(&settings->mounts);
    envfile_entries_free(&settings->unused);
    strs_free(&settings->file_variables);
    pool_free(&settings->pool);
}

const char *setting(const struct settings *settings, enum setting which)
{
    return settings->values[which] ? settings->values[which] : "";
}

void setting_list(const struct settings *settings, enum setting which, struct strs *items)
{
    strs_split(items, setting(settings, which),
               setting_rows[which].shape == SHAPE_LIST ? " " : "\n");
}

int64_t setting_number(const struct settings *settings, enum setting which,
                       bool (*parse)(const char *, int64_t *))
{
    int64_t number = 0;
    return parse(setting(settings, which), &number) ? number : 0;
}

enum network settings_network(const struct settings *settings)
{
    return network_from_name(setting(settings, SET_NETWORK));
}
