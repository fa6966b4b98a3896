#include "config/config.h"

#include "os/os.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PREFIX "SANDBOX_"
#define LIST_SEPARATORS ", \t\r\n"

struct reader {
    struct config *config;
    struct arena *arena;
    bool locks_environment; /* the files are known to set strict mode */
    bool file_is_strict;
};

enum setting setting_find(const char *name)
{
    enum setting which = 0;
    while (which < SETTING_COUNT && !str_eq(setting_rows[which].name, name))
        which++;
    return which;
}

bool setting_is_list(enum setting which)
{
    enum setting_type type = setting_rows[which].type;
    return type == TYPE_LIST || type == TYPE_JOINED_LIST || type == TYPE_FILE_LIST;
}

static const char *env_lookup(char *const *env, const char *name)
{
    for (size_t i = 0; env[i]; i++)
        if (str_starts(env[i], name) && env[i][strlen(name)] == '=')
            return env[i] + strlen(name) + 1;
    return NULL;
}

const char *config_variable(const void *context, const char *name)
{
    const struct config *config = context;
    enum setting which = setting_find(name);
    if (which == SET_WORKSPACE && !config->text[which])
        return config->default_workspace;
    if (which < SETTING_COUNT)
        return config->text[which];
    const char *value = strs_value(&config->file_variables, name);
    return value ? value : env_lookup(config->env, name);
}

static char *entry_text(const struct config *config, const struct envfile_entry *entry,
                        struct err *err)
{
    struct variables variables = {config_variable, config};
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
static char *make_file_list(const struct config *config, const struct setting_row *row,
                            const struct envfile_entry *entry, struct err *err)
{
    bool literal = !entry->file;
    OWNED char *text =
        entry->file ? expand_unquote_whole(entry->raw, &literal) : str_dup(entry->raw);
    OWNED_STRS struct strs words = {0};
    OWNED_STRS struct strs items = {0};
    struct variables variables = {config_variable, config};
    if (!expand_words(text, LIST_SEPARATORS, literal ? NULL : &variables, &words, err))
        return NULL;
    for (size_t i = 0; i < words.count; i++)
        strs_split(&items, words.items[i], "\n");
    for (size_t i = 0; i < items.count; i++)
        if (!check_value(row, items.items[i], err))
            return NULL;
    return strs_join(&items, "\n");
}

static char *make_value(const struct config *config, const struct setting_row *row,
                        const struct envfile_entry *entry, struct err *err)
{
    if (row->type == TYPE_FILE_LIST)
        return make_file_list(config, row, entry, err);
    OWNED char *value = entry_text(config, entry, err);
    if (!value)
        return NULL;
    if (row->type == TYPE_LIST || row->type == TYPE_JOINED_LIST)
        return make_list(row, value, err);
    if (!check_value(row, value, err))
        return NULL;
    bool is_path = row->type == TYPE_PATH || row->type == TYPE_WORKSPACE_PATH;
    if (is_path && *value == '~' && value[1] && value[1] != '/') {
        err_usage(err, "~NAME does not work");
        err_hint(err, "Write ~/ for your own home folder, or the whole path.");
        return NULL;
    }
    if (row->type != TYPE_PATH || !*value)
        return str_dup(value);
    OWNED char *folder = entry->file ? path_parent(entry->file) : NULL;
    return env_absolute(value, folder);
}

static bool apply_setting(struct reader *reader, enum setting which,
                          const struct envfile_entry *entry, struct err *err)
{
    const struct setting_row *row = &setting_rows[which];
    struct config *config = reader->config;
    const char *value = arena_keep(reader->arena, make_value(config, row, entry, err));
    if (value && (*value || (row->flags & EMPTY_IS_OFF)) && !config->from_env[which]) {
        config->text[which] = value;
        config->from_env[which] = !entry->file;
        config->from_file[which] = entry->file;
    }
    if (which == SET_STRICT && entry->file && value && *value)
        reader->file_is_strict = str_eq(value, "1");
    return value != NULL;
}

bool setting_is_named_by_user(const char *name)
{
    return str_matches_any(MOUNT_PREFIX "?* " SERVICE_PREFIX "?*", name, 0);
}

static void put_entry(struct envfile_entries *entries, const struct envfile_entry *entry)
{
    for (size_t i = 0; i < entries->count; i++) {
        if (str_eq(entries->items[i].name, entry->name)) {
            entries->items[i] = *entry;
            return;
        }
    }
    envfile_entries_add(entries, *entry);
}

static bool apply_file_variable(struct config *config, const struct envfile_entry *entry,
                                struct err *err)
{
    if (strncasecmp(entry->name, PREFIX, strlen(PREFIX)) == 0) {
        err_usage(err, "there is no such setting");
        return err_hint(err, "`sandbox help settings` lists them. Names are in upper case.");
    }
    OWNED char *text = entry_text(config, entry, err);
    if (!text)
        return false;
    OWNED char *home_based = *text == '~' ? env_absolute(text, NULL) : NULL;
    OWNED char *assignment = str_fmt("%s=%s", entry->name, home_based ? home_based : text);
    strs_assign(&config->file_variables, assignment);
    return true;
}

static bool apply(struct reader *reader, const struct envfile_entry *entry, struct err *err)
{
    enum setting which = setting_find(entry->name);
    if (which < SETTING_COUNT)
        return apply_setting(reader, which, entry, err) || envfile_entry_context(entry, err);
    if (setting_is_named_by_user(entry->name)) {
        put_entry(str_starts(entry->name, MOUNT_PREFIX) ? &reader->config->mounts
                                                        : &reader->config->services,
                  entry);
        return true;
    }
    return !entry->file || apply_file_variable(reader->config, entry, err) ||
           envfile_entry_context(entry, err);
}

static bool file_sets(const struct envfile_entries *entries, const char *name)
{
    for (const struct envfile_entry *entry = entries->items;
         entry < entries->items + entries->count; entry++)
        if (entry->file && !str_eq(entry->file, SHIPPED_SETTINGS_TITLE) &&
            str_eq(entry->name, name))
            return true;
    return false;
}

/* Whether a variable of the environment could lower a wall of a strict file. */
static bool is_overruled(const struct envfile_entry *entry, bool is_in_file)
{
    enum setting which = setting_find(entry->name);
    if (which == SETTING_COUNT)
        return setting_is_named_by_user(entry->name);
    const struct setting_row *row = &setting_rows[which];
    if (row->flags & UNLOCKED_IF_UNSET)
        return is_in_file || (which == SET_PROJECTS_DIR && !*entry->raw);
    return !(row->flags & UNLOCKED) && !str_eq(entry->raw, row->strictest);
}

static void add_environment(struct reader *reader, struct envfile_entries *entries)
{
    bool is_strict = reader->locks_environment;
    for (char *const *env = reader->config->env; *env; env++) {
        size_t length = str_starts(*env, PREFIX) ? variable_name_length(*env) : 0;
        if (!length || (*env)[length] != '=')
            continue;
        struct envfile_entry entry = {.name = arena_keep(reader->arena, str_ndup(*env, length)),
                                      .raw = *env + length + 1};
        if (is_strict && is_overruled(&entry, file_sets(entries, entry.name)))
            strs_add(&reader->config->overruled, entry.name);
        else
            envfile_entries_add(entries, entry);
    }
    /* It adds to SANDBOX_CA_FILE, so it yields to a strict file as that variable does. */
    const char *path = env_lookup(reader->config->env, "SSL_CERT_FILE");
    if (path && *path && !(is_strict && file_sets(entries, setting_rows[SET_CA_FILE].name)))
        reader->config->host_ca_file = arena_keep(reader->arena, env_absolute(path, NULL));
}

static void find_unused(struct config *config, const struct envfile_entries *entries)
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
            envfile_entries_add(&config->unused, entries->items[i]);
}

/* The environment's settings go first, so that $NAME in a file gives the value in force. */
static bool apply_all(struct reader *reader, const struct envfile_entries *entries, struct err *err)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < entries->count; i++) {
            const struct envfile_entry *entry = &entries->items[i];
            bool is_first = !entry->file && setting_find(entry->name) < SETTING_COUNT;
            if (is_first == (pass == 0) && !apply(reader, entry, err))
                return false;
        }
    }
    return true;
}

static void give_to_arena(struct strs *list, struct arena *arena)
{
    for (size_t i = 0; i < list->count; i++)
        arena_keep(arena, list->items[i]);
    arena_keep(arena, (void *)list->items);
}

static bool add_workspace_file(const struct config_sources *sources, struct arena *arena,
                               struct envfile_entries *entries, struct err *err)
{
    size_t first = entries->count;
    if (!envfile_parse(buf_str(sources->workspace_text), sources->workspace_text->len,
                       sources->workspace_file, arena, entries, err))
        return false;
    for (size_t i = first; i < entries->count; i++) {
        if (setting_find(entries->items[i].name) != SET_WORKSPACE)
            continue;
        err_usage(err, "a workspace's own file cannot choose the workspace");
        return envfile_entry_context(&entries->items[i], err);
    }
    return true;
}

static bool read_all(const struct config_sources *sources, struct reader *reader, struct err *err)
{
    const struct embedded *shipped = embedded_find(SHIPPED_SETTINGS);
    OWNED_ENVFILE_ENTRIES struct envfile_entries entries = {0};
    struct arena *arena = reader->arena;
    struct config *config = reader->config;
    *config = (struct config){.env = sources->env, .default_workspace = sources->default_workspace};
    if (!envfile_parse(shipped->bytes, shipped->length, SHIPPED_SETTINGS_TITLE, arena, &entries,
                       err) ||
        !envfile_parse(sources->bytes, sources->length, sources->file, arena, &entries, err))
        return false;
    if (sources->workspace_file && !add_workspace_file(sources, arena, &entries, err))
        return false;
    add_environment(reader, &entries);
    find_unused(config, &entries);
    bool ok = apply_all(reader, &entries, err);
    give_to_arena(&config->overruled, arena);
    give_to_arena(&config->file_variables, arena);
    arena_keep(arena, config->mounts.items);
    arena_keep(arena, config->services.items);
    arena_keep(arena, config->unused.items);
    return ok;
}

/* The text has been checked. A number that is not set stays 0. */
static void set_member(void *member, enum setting_type type, const char *text, struct arena *arena)
{
    if (type == TYPE_LIST || type == TYPE_FILE_LIST) {
        strs_split(member, text, type == TYPE_LIST ? " " : "\n");
        give_to_arena(member, arena);
    } else if (type == TYPE_SIZE || type == TYPE_BILLIONTHS) {
        (void)(type == TYPE_SIZE ? parse_size : parse_billionths)(text, member);
    } else if (type == TYPE_COUNT) {
        (void)parse_count(text, INT32_MAX, member);
    } else if (type == TYPE_SWITCH) {
        *(bool *)member = str_eq(text, "1");
    } else if (type == TYPE_NETWORK) {
        *(enum network *)member = network_from_name(text);
    } else if (type == TYPE_TRANSPORT) {
        *(enum transport *)member = str_eq(text, "socket")   ? TRANSPORT_SOCKET
                                    : str_eq(text, "engine") ? TRANSPORT_ENGINE
                                                             : TRANSPORT_AUTO;
    } else {
        *(const char **)member = text;
    }
}

/* Strict mode turns on each wall that a setting has turned off. */
static void apply_strict(struct config *draft)
{
    if (network_from_name(config_text(draft, SET_NETWORK)) == NETWORK_OPEN)
        draft->text[SET_NETWORK] = network_name(NETWORK_ALLOWLIST);
    if (env_guard_is_off(config_text(draft, SET_REFUSE_PATTERNS)))
        draft->text[SET_REFUSE_PATTERNS] = ENV_GUARD_DEFAULT_PATTERNS;
    if (!*config_text(draft, SET_HIDE))
        draft->text[SET_HIDE] = NULL;
}

/* Makes the typed members from the texts. */
static const struct config *finish(struct config draft, struct arena *arena)
{
    struct config *config = arena_keep(arena, mem_alloc(sizeof *config));
    size_t typed = offsetof(struct config, mounts);
    if (str_eq(draft.text[SET_STRICT], "1"))
        apply_strict(&draft);
    memcpy((char *)config + typed, (char *)&draft + typed, sizeof draft - typed);
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        set_member((char *)config + setting_rows[which].offset, setting_rows[which].type,
                   config_text(config, which), arena);
    return config;
}

const struct config *config_read(const struct config_sources *sources, struct arena *arena,
                                 struct err *err)
{
    struct config draft;
    struct reader reader = {.config = &draft, .arena = arena};
    if (!read_all(sources, &reader, err))
        return NULL;
    reader.locks_environment = true;
    return !reader.file_is_strict || read_all(sources, &reader, err) ? finish(draft, arena) : NULL;
}

const struct config *config_with(const struct config *config, enum setting which, const char *text,
                                 struct arena *arena)
{
    struct config draft = *config;
    draft.text[which] = arena_fmt(arena, "%s", text);
    return finish(draft, arena);
}

const struct config *config_restore(const struct config *config, json_t *stored, unsigned flags,
                                    struct arena *arena)
{
    struct config draft = *config;
    for (enum setting which = 0; which < SETTING_COUNT; which++) {
        json_t *value = json_object_get(stored, setting_rows[which].name);
        if (value && setting_rows[which].flags & flags)
            draft.text[which] =
                json_is_string(value) ? arena_fmt(arena, "%s", json_string_value(value)) : NULL;
    }
    return finish(draft, arena);
}

void config_store(const struct config *config, json_t *stored, unsigned flags)
{
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        if (setting_rows[which].flags & flags)
            json_object_set_new(stored, setting_rows[which].name, json_text(config->text[which]));
}

const char *config_text(const struct config *config, enum setting which)
{
    return config->text[which] ? config->text[which] : "";
}

const struct embedded *embedded_find(const char *path)
{
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (str_eq(file->path, path))
            return file;
    abort();
}
