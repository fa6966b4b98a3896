/* `config`: showing the settings, and changing a file of them. A new text is read as any command
 * would read it, and only then written. */
#include "ops/ops.h"

#include "policy/block/block.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SEPARATORS ", \t\r\n"

static bool is_entry(const char *name)
{
    return setting_is_named_by_user(name) && variable_name_length(name) == strlen(name);
}

/* In any case, and with or without its prefix. */
static char *full_name(const char *typed, struct err *err)
{
    OWNED char *upper = str_dup(typed);
    for (char *at = upper; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    OWNED char *name = str_fmt("%s%s", str_starts(upper, "SANDBOX_") ? "" : "SANDBOX_", upper);
    if (setting_find(name) < SETTING_COUNT || is_entry(name))
        return str_dup(name);
    /* What follows a = may be a secret. */
    int length = (int)strcspn(typed, "=");
    err_usage(err, "there is no setting \"%.*s%s\"", length < 80 ? length : 80, typed,
              typed[length] ? "=..." : "");
    err_hint(err, "`sandbox config` lists them. Give a name and its value as two words.");
    return NULL;
}

/* The mounts, then the services; NULL past the last. */
static const struct envfile_entry *entry_at(const struct config *config, size_t index)
{
    if (index < config->mounts.count)
        return &config->mounts.items[index];
    index -= config->mounts.count;
    return index < config->services.count ? &config->services.items[index] : NULL;
}

static const struct envfile_entry *find_entry(const struct config *config, const char *name)
{
    size_t i = 0;
    while (entry_at(config, i) && !str_eq(entry_at(config, i)->name, name))
        i++;
    return entry_at(config, i);
}

/* As the environment or `config set` would take it. */
static char *words_text(const struct strs *items)
{
    struct buf text = {0};
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i], *quote = strpbrk(item, SEPARATORS "'\"") ? "\"" : "";
        buf_addf(&text, "%s%s", i ? " " : "", quote);
        if (*quote)
            envfile_escape(&text, item, true);
        else
            buf_add(&text, item);
        buf_add(&text, quote);
    }
    return buf_take(&text);
}

static void items_of(const struct config *config, enum setting which, struct strs *items)
{
    strs_split(items, config_text(config, which),
               setting_rows[which].type == TYPE_FILE_LIST ? "\n" : " ");
}

static json_t *describe(const struct layout *layout, const char *name)
{
    const struct config *config = layout->config;
    enum setting which = setting_find(name);
    const struct envfile_entry *mount = find_entry(config, name);
    OWNED_STRS struct strs items = {0};
    OWNED char *value = NULL;
    const char *file = mount                   ? mount->file
                       : which < SETTING_COUNT ? config->from_file[which]
                                               : NULL;
    bool is_from_env = mount ? !mount->file : which < SETTING_COUNT && config->from_env[which];
    if (mount) {
        value = expand_unquote_whole(mount->raw, &(bool){false});
    } else if (which < SETTING_COUNT && config->text[which]) {
        items_of(config, which, &items);
        value = setting_rows[which].type == TYPE_FILE_LIST ? words_text(&items)
                                                           : str_dup(config->text[which]);
    }
    OWNED char *real = file && *file == '/' ? path_resolve(file, NULL, ERR_IGNORED) : NULL;
    const char *source = is_from_env                            ? "environment"
                         : !real                                ? "default"
                         : str_eq(real, layout->workspace_file) ? "workspace"
                                                                : "user";
    return json_pack("{s:s,s:o,s:s,s:o}", "name", name, "value", json_text(value), "source", source,
                     "file", json_text(real ? file : NULL));
}

bool op_config_list(struct op *op, const char *typed, bool workspace_only, struct err *err)
{
    CLEANUP(layout_free) struct layout layout = {0};
    OWNED char *name = typed ? full_name(typed, err) : NULL;
    if ((typed && !name) || !layout_load(&layout, NULL, err))
        return false;
    if (name) {
        op->result = describe(&layout, name);
        op->summary = str_dup(json_text_at(op->result, "value"));
        return true;
    }
    op->result = json_array();
    for (size_t i = 0; i < SETTING_COUNT || entry_at(layout.config, i - SETTING_COUNT); i++) {
        OWNED_JSON json_t *row =
            describe(&layout, i < SETTING_COUNT ? setting_rows[i].name
                                                : entry_at(layout.config, i - SETTING_COUNT)->name);
        if (!workspace_only || str_eq(json_text_at(row, "source"), "workspace"))
            json_array_append(op->result, row);
    }
    if (!json_array_size(op->result))
        op->summary = str_fmt("%s has no settings of its own", layout.workspace);
    return true;
}

struct edit {
    const struct config_request *request;
    char *name;
    enum setting which; /* SETTING_COUNT for a mount or a service */
    bool is_of_workspace;
    char *path;
    struct buf before, after;
};

static void edit_free(struct edit *edit)
{
    free(edit->name);
    free(edit->path);
    buf_free(&edit->before);
    buf_free(&edit->after);
}

/* A broken file can be repaired, so the paths are taken from a load that may fail. */
static bool choose_file(struct edit *edit, struct err *err)
{
    CLEANUP(sandbox_free) struct sandbox sandbox = {.layout.is_quiet = true};
    const struct layout *layout = &sandbox.layout;
    bool loaded = layout_load(&sandbox.layout, NULL, err);
    edit->is_of_workspace = edit->request->file == CONFIG_OF_WORKSPACE;
    if (loaded && edit->request->file == CONFIG_IN_FORCE) {
        OWNED_JSON json_t *row = describe(layout, edit->name);
        edit->is_of_workspace = str_eq(json_text_at(row, "source"), "workspace");
    }
    if (loaded && edit->is_of_workspace && !identity_check_workspace(&sandbox, err))
        return false;
    const char *path = edit->is_of_workspace ? layout->workspace_file : layout->settings_file;
    edit->path = path ? str_dup(path) : NULL;
    return path != NULL;
}

/* The settings up to and including the file, which has this text. */
static bool load_with(const struct edit *edit, const struct buf *text, struct layout *layout,
                      struct err *err)
{
    static const struct buf empty = {0};
    layout->is_quiet = true;
    layout->settings_draft = edit->is_of_workspace ? NULL : text;
    layout->workspace_draft = edit->is_of_workspace ? text : &empty;
    return layout_load(layout, NULL, err);
}

static char *quoted(const struct edit *edit, const char *value)
{
    struct buf text = {0};
    bool is_plain = !value[strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                         "0123456789@%+:./_~-")];
    buf_add(&text, is_plain ? "" : "\"");
    envfile_escape(&text, value, edit->which == SETTING_COUNT);
    buf_add(&text, is_plain ? "" : "\"");
    return buf_take(&text);
}

/* In the file, a relative path would start at the file's folder. */
static char *from_here(const struct edit *edit, const char *value)
{
    bool is_path = edit->which == SET_SKILLS || edit->which == SET_DOTFILES ||
                   (edit->which < SETTING_COUNT && setting_rows[edit->which].type == TYPE_PATH);
    return is_path && *value && !strchr("/~\"'", *value) ? env_absolute(value, NULL)
                                                         : str_dup(value);
}

/* Only an item of a list of files or rules may hold a space. */
static bool read_items(const struct edit *edit, struct strs *items, struct err *err)
{
    const struct setting_row *row = &setting_rows[edit->which];
    const struct strs *values = &edit->request->values;
    for (size_t i = 0; i < values->count; i++) {
        if (row->type == TYPE_FILE_LIST)
            strs_keep(items, from_here(edit, values->items[i]));
        else
            strs_split(items, values->items[i], SEPARATORS);
    }
    for (size_t i = 0; i < items->count; i++)
        if (row->check && !row->check(items->items[i], err))
            return err_context(err, "%s", edit->name);
    return true;
}

/* What a list stands for while nothing sets it, and would lose by its first item. */
static void add_implied(const struct edit *edit, const struct layout *layout, struct strs *items)
{
    struct pin pin = {0};
    if (layout->config->text[edit->which])
        return;
    if (edit->which == SET_BLOCK)
        strs_add(items, BLOCK_DEPLOY);
    if (edit->which == SET_PUSH_OWNERS && pin_load(layout->workspace, &pin, ERR_IGNORED) &&
        pin.account.id)
        strs_add(items, pin.account.login);
    pin_free(&pin);
}

static bool add_items(struct edit *edit, const struct layout *layout, const struct strs *present,
                      const struct strs *given, struct err *err)
{
    OWNED_STRS struct strs fresh = {0};
    OWNED_BUF struct buf words = {0};
    add_implied(edit, layout, &fresh);
    for (size_t i = 0; i < given->count; i++)
        if (!strs_has(present, given->items[i]) && !strs_has(&fresh, given->items[i]))
            strs_add(&fresh, given->items[i]);
    if (!fresh.count) {
        buf_add_bytes(&edit->after, buf_str(&edit->before), edit->before.len);
        return true;
    }
    OWNED char *text = words_text(&fresh);
    envfile_escape(&words, text, false);
    /* By its name, so that a later change of the default or the user's file still counts. */
    OWNED char *earlier = edit->is_of_workspace ? str_fmt("${%s:-}", edit->name)
                          : present->count      ? str_fmt("$%s", edit->name)
                                                : str_dup("");
    return envfile_append(&edit->before, edit->path, edit->name, earlier, words.data, &edit->after,
                          err);
}

static bool change_list(struct edit *edit, struct err *err)
{
    CLEANUP(layout_free) struct layout layout = {0};
    OWNED_STRS struct strs given = {0};
    OWNED_STRS struct strs present = {0};
    if (edit->which == SETTING_COUNT || !setting_is_list(edit->which)) {
        err_usage(err, "%s is not a list", edit->name);
        return err_hint(err, "Run `sandbox config set %s VALUE`.", edit->name);
    }
    if (!read_items(edit, &given, err) || !load_with(edit, &edit->before, &layout, err))
        return false;
    items_of(layout.config, edit->which, &present);
    if (edit->request->action == CONFIG_ADD)
        return add_items(edit, &layout, &present, &given, err);
    for (size_t i = 0; i < given.count; i++) {
        if (!strs_has(&present, given.items[i])) {
            err_usage(err, "%s does not have \"%.120s\"", edit->name, given.items[i]);
            return err_hint(err, "`sandbox config get %s` shows its items.", edit->name);
        }
        while (strs_has(&present, given.items[i]))
            strs_remove(&present, given.items[i]);
    }
    OWNED char *text = words_text(&present);
    OWNED char *value = quoted(edit, text);
    /* An empty SANDBOX_HIDE would also turn off what it adds to. */
    if (!present.count && edit->which == SET_HIDE)
        return envfile_unset(&edit->before, edit->path, edit->name, &edit->after, err);
    return envfile_set(&edit->before, edit->path, edit->name, value, &edit->after, err);
}

static bool change_text(struct edit *edit, struct err *err)
{
    const struct config_request *request = edit->request;
    if (request->action == CONFIG_UNSET)
        return envfile_unset(&edit->before, edit->path, edit->name, &edit->after, err);
    if (request->action != CONFIG_SET)
        return change_list(edit, err);
    OWNED char *joined = strs_join(&request->values, " ");
    OWNED char *text = from_here(edit, joined);
    OWNED char *value = quoted(edit, text);
    return envfile_set(&edit->before, edit->path, edit->name, value, &edit->after, err);
}

/* What `up` would check beyond the syntax, of the setting that changes. */
static bool check_meaning(const struct edit *edit, struct sandbox *sandbox, struct err *err)
{
    struct layout *layout = &sandbox->layout;
    const char *ports = layout->config->ports;
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    OWNED_HOST_SETTINGS struct host_settings settings = {0};
    OWNED_STRS struct strs notes = {0};
    OWNED_PLAN struct mount_plan plan = {0};
    switch (edit->which) {
    case SET_PORTS:
        return ports_parse(ports, strlen(ports), &(struct ports){0}, err);
    case SET_CA_FILE:
        return image_inputs_make(layout->config, &inputs, err);
    case SET_DOTFILES:
        return dotfiles_pack(layout, &(struct strs){0}, &settings, &notes, err);
    case SET_WORKSPACE:
    case SET_HOME_DIR:
    case SET_INBOX_DIR:
    case SET_PROJECTS_DIR:
    case SET_SKILLS:
    case SETTING_COUNT:
        return pin_load(layout->workspace, &sandbox->pin, err) &&
               sandbox_name(sandbox, NULL, err) &&
               mount_plan_make(layout, sandbox->names.login, NULL, &plan, err);
    default:
        return true;
    }
}

static bool check(const struct edit *edit, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    bool takes_away =
        edit->request->action == CONFIG_UNSET || edit->request->action == CONFIG_REMOVE;
    if (load_with(edit, &edit->after, &sandbox.layout, err) &&
        (takes_away || check_meaning(edit, &sandbox, err)))
        return true;
    return err_context(err, "nothing was changed");
}

/* path is real, so a link into a repository of dotfiles stays a link. */
static bool write_file(const struct edit *edit, struct err *err)
{
    struct stat info = {.st_mode = 0600};
    OWNED char *parent = path_parent(edit->path);
    if (edit->after.len == edit->before.len &&
        str_eq(buf_str(&edit->after), buf_str(&edit->before)))
        return true;
    (void)stat(edit->path, &info);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    return (folder >= 0 && file_publish_synced(folder, path_name(edit->path), &edit->after,
                                               info.st_mode & 0777, err)) ||
           err_context(err, "in %s", parent);
}

static void report(struct op *op, const struct edit *edit)
{
    CLEANUP(layout_free) struct layout layout = {.is_quiet = true};
    bool loaded = layout_load(&layout, NULL, ERR_IGNORED);
    op->result = loaded ? describe(&layout, edit->name) : json_pack("{s:s}", "name", edit->name);
    if (!edit->is_of_workspace && str_eq(json_text_at(op->result, "source"), "workspace"))
        log_warning(
            "this workspace has its own %s; `sandbox config --workspace unset %s` removes that",
            edit->name, edit->name);
    json_object_set_new(op->result, "file", json_text(edit->path));
    bool needs_container =
        edit->which == SETTING_COUNT || setting_rows[edit->which].flags & (FIXED | RECREATES);
    const char *value = json_text_at(op->result, "value");
    op->summary =
        str_fmt("%s is now %s%s%s%s", edit->name, *value ? "\"" : "", *value ? value : "empty",
                *value ? "\"" : "",
                needs_container ? "; a running sandbox gets that at `sandbox up --recreate`" : "");
}

bool op_config_edit(struct op *op, const struct config_request *request, struct err *err)
{
    CLEANUP(edit_free) struct edit edit = {.request = request, .before = BUF_CAPPED(ENVFILE_MAX)};
    edit.name = full_name(request->name, err);
    if (!edit.name)
        return false;
    edit.which = setting_find(edit.name);
    if (getenv(edit.name) &&
        !(edit.which == SET_WORKSPACE && request->file == CONFIG_OF_WORKSPACE)) {
        log_warning("the variable %s in your environment still comes before the file", edit.name);
        unsetenv(edit.name);
    }
    OWNED_FD int lock = state_lock("settings", err);
    if (lock < 0 || !choose_file(&edit, err) ||
        (!file_read(edit.path, &edit.before, err) && err->cause != ENOENT))
        return false;
    if (!change_text(&edit, err) || !check(&edit, err) || !write_file(&edit, err))
        return err->kind == ERR_USAGE && err_code(err, CODE_SETTINGS);
    report(op, &edit);
    return true;
}
