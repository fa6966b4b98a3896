/* Finds an agent's login on the host, and decides whether it goes into the sandbox. */
#include "identity/agents.h"

#include "mounts/mounts.h"

#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTE(result, ...) (void)snprintf((result)->note, sizeof(result)->note, __VA_ARGS__)

enum {
    STORE_MAX = 16 << 20,
    AGENT_TOKEN_MAX = 8192,
    KEYCHAIN_TIMEOUT_MS = 20000 /* long enough for a person to allow it */
};

static char *keychain_file(void)
{
    return path_join(env_home(), "Library/Keychains/login.keychain-db");
}

void agent_source_open(struct agent_source *source, const struct layout *layout, enum agent_id id)
{
    *source = (struct agent_source){
        .layout = layout, .id = id, .choice = agent_choice(&layout->config->llm, id)};
    if (source->choice == AGENT_OFF)
        return;
    struct auth_locations *locations = &source->locations;
    OWNED char *folder = mount_plan_agent_folder(id);
    OWNED char *keychain = keychain_file();
    locations->has_keychain = PLATFORM_IS_MACOS || access(keychain, F_OK) == 0;
    providers[id]->list_locations(folder, locations);
    for (size_t i = 0; i < COUNT(locations->items); i++)
        if (locations->items[i].only_if_named && source->choice != AGENT_EXPLICIT)
            locations->items[i] = (struct auth_location){0};
}

void agent_source_free(struct agent_source *source)
{
    arena_free(&source->locations.arena);
}

static void add_file_fingerprint(struct buf *out, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        buf_addf(out, "%llx %llx %llx.%lx", (unsigned long long)info.st_ino,
                 (unsigned long long)info.st_size,
                 (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                 (unsigned long)PLATFORM_CHANGED(&info).tv_nsec);
    buf_add_char(out, ',');
}

struct agent_fingerprint agent_source_fingerprint(const struct agent_source *source)
{
    OWNED_BUF struct buf where = {0};
    OWNED_BUF struct buf variables = {0};
    OWNED_BUF struct buf files = {0};
    buf_add_char(&where, (char)('0' + source->choice));
    for (size_t i = 0; i < COUNT(source->locations.items); i++) {
        const struct auth_location *location = &source->locations.items[i];
        OWNED char *keychain = location->service ? keychain_file() : NULL;
        if (location->file || keychain) {
            buf_add(&where, keychain ? location->service : location->file);
            add_file_fingerprint(&files, keychain ? keychain : location->file);
        } else if (location->variable) {
            buf_add(&variables, env_text(location->variable));
            buf_add_char(&variables, '\n');
        }
    }
    struct agent_fingerprint fingerprint = {.where = state_key(buf_str(&where))};
    if (variables.len)
        fingerprint.variables = state_key(variables.data);
    (void)snprintf(fingerprint.files, sizeof fingerprint.files, "%s", buf_str(&files));
    return fingerprint;
}

struct search {
    const struct agent_source *source;
    const struct strs *writable;
    bool use_variables;
};

static bool is_writable_inside(const struct search *search, const char *path)
{
    for (size_t i = 0; i < search->writable->count; i++)
        if (path_below(search->writable->items[i], path))
            return true;
    return layout_is_exposed(search->source->layout, path);
}

/* Refuses a path that the sandbox can write: it could make us fetch any file of the host's, or
 * plant a login of its choice. */
static bool read_file(const struct search *search, const char *path, struct buf *text,
                      struct err *err)
{
    OWNED_STRS struct strs steps = {0};
    OWNED char *real = path_resolve(path, &steps, err);
    if (!real)
        return false;
    strs_add(&steps, real);
    for (size_t i = 0; i < steps.count; i++)
        if (is_writable_inside(search, steps.items[i]))
            return access(real, F_OK) < 0 ||
                   err_refuse(err, "to read %s, which the sandbox can write", steps.items[i]);
    if (!file_read(real, text, err))
        return err->cause == ENOENT || err->cause == ENOTDIR;
    if (!text->len) /* as when the CLI is half way through writing it */
        buf_add_char(text, '\n');
    return true;
}

/* security prints an item in hexadecimal if it has a byte that is not printable ASCII. */
static void add_item(struct buf *text, const char *printed, size_t length)
{
    OWNED unsigned char *bytes = mem_alloc(length);
    size_t decoded = 0;
    if (sodium_hex2bin(bytes, length, printed, length, NULL, &decoded, NULL) == 0)
        buf_add_bytes(text, bytes, decoded);
    else
        buf_add_bytes(text, printed, length);
    mem_wipe(bytes, length);
}

static bool read_keychain(const struct search *search, const struct auth_location *location,
                          struct buf *text, struct err *err)
{
    OWNED char *program = PLATFORM_IS_MACOS
                              ? str_dup("/usr/bin/security")
                              : layout_find_program(search->source->layout, "security");
    OWNED_SECRET struct secret *item = NULL;
    struct proc proc = {
        .argv = ARGV(program, "find-generic-password", "-s", location->service, "-a",
                     location->account, "-w"),
        .env = environ,
        .timeout_ms = KEYCHAIN_TIMEOUT_MS,
    };
    if (program && !proc_read_secret(&proc, &item, err))
        return false;
    if (item) {
        add_item(text, secret_open(item), secret_length(item));
        secret_close(item);
    }
    return true;
}

static bool read_variable(const struct search *search, const char *name, struct buf *text,
                          struct err *err)
{
    const char *value = search->use_variables ? env_text(name) : "";
    OWNED char *assignment = str_fmt("%s=1", name);
    value += strspn(value, " \t\r\n");
    size_t length = strlen(value);
    while (length && isspace((unsigned char)value[length - 1]))
        length--;
    buf_add_bytes(text, value, length);
    return !length || env_guard_check(search->source->layout->config->refuse_patterns,
                                      (char *[]){assignment, NULL}, err);
}

static const char *location_name(const struct auth_location *location)
{
    return location->file      ? location->file
           : location->service ? location->service
                               : location->variable;
}

/* *stored stays NULL if the location is empty. No error quotes its content. */
static bool read_location(const struct search *search, const struct auth_location *location,
                          json_t **stored, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(STORE_MAX);
    OWNED_BUF struct buf value = {0};
    bool ok;
    if (location->file)
        ok = read_file(search, location->file, &text, err);
    else if (location->service)
        ok = read_keychain(search, location, &text, err);
    else
        ok = read_variable(search, location->variable, &text, err);
    if (!ok)
        return false;
    if (!text.len)
        return true;
    if (location->file && location->variable)
        dotenv_split(text.data, location->variable, &value, NULL);
    *stored = location->variable
                  ? json_pack("{s:s}", location->variable, buf_str(location->file ? &value : &text))
                  : json_from_buf(&text);
    return json_is_object(*stored) || err_set(err, "%s is damaged", location_name(location));
}

/* The token goes into an HTTP header, and perhaps a .env file, as it is. */
static bool is_token(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) ||
           (text[length] && strchr("_.-+/=~", text[length])))
        length++;
    return !text[length] && length <= AGENT_TOKEN_MAX;
}

static bool pack(const struct agent_auth *auth, struct agent_credential *result)
{
    OWNED_BUF struct buf content = {0};
    OWNED_BUF struct buf body = BUF_CAPPED(SECRET_MAX);
    buf_add_json(&content, auth->content, JSON_COMPACT);
    field_add(&body, "kind", auth->is_key ? "key" : "login");
    field_add(&body, "token", auth->token);
    field_add(&body, "content", buf_str(&content));
    if (body.overflowed || !content.len || !is_token(auth->token))
        return false;
    result->credential = secret_from(body.data, body.len);
    result->expires_s = auth->expires_s;
    return true;
}

static bool decide(const struct agent_source *source, const struct auth_location *location,
                   const struct agent_auth *auth, struct agent_credential *result, struct err *err)
{
    const char *name = agent_table[source->id].name;
    if (source->choice != AGENT_EXPLICIT && (auth->is_key || *auth->work_reason)) {
        NOTE(result,
             "the host's %s login is left out, since it may be an employer's (%s); "
             "`sandbox config add SANDBOX_LLM %s` lets it in",
             name, auth->is_key ? "it is an API key" : auth->work_reason, name);
        return true;
    }
    if (!pack(auth, result))
        return err_set(err, "%s does not hold a well-formed token", location_name(location));
    result->variable = location->file ? NULL : location->variable;
    if (result->expires_s && result->expires_s <= clock_wall_s())
        NOTE(result,
             "the host's %s login has expired; run `%s` on the host to renew it, and the "
             "sandbox's copy follows",
             name, name);
    else if (result->variable)
        NOTE(result, "%s uses the host's %s", name, result->variable);
    return true;
}

static bool search_locations(const struct search *search, struct agent_credential *result,
                             struct err *err)
{
    const struct agent_source *source = search->source;
    bool previous_exists = false;
    for (size_t i = 0; i < COUNT(source->locations.items); i++) {
        const struct auth_location *location = &source->locations.items[i];
        OWNED_JSON json_t *stored = NULL;
        if (location_name(location) && !(location->is_fallback && previous_exists) &&
            !read_location(search, location, &stored, err))
            return false;
        previous_exists = stored != NULL;
        struct agent_auth auth = {.token = ""};
        if (stored)
            providers[source->id]->pick(stored, &auth);
        bool found = *auth.token, ok = !found || decide(source, location, &auth, result, err);
        json_decref(auth.content);
        if (found)
            return ok;
    }
    if (source->choice == AGENT_EXPLICIT)
        NOTE(result, "the host has no %s login or key; log in there or in the sandbox",
             agent_table[source->id].name);
    return true;
}

void agent_credential_find(const struct agent_source *source, const struct strs *writable,
                           bool use_variables, struct agent_credential *result)
{
    struct err err;
    *result = (struct agent_credential){0};
    json_wipe_on_free();
    if (search_locations(&(struct search){source, writable, use_variables}, result, &err))
        return;
    result->is_unreadable = err.kind != ERR_REFUSED;
    NOTE(result, "the host's %s login is left out: %.800s%s", agent_table[source->id].name,
         err.text, result->is_unreadable ? "; log in again on the host" : "");
}
