/* Writes an agent's login into its CLI's own file, in its volume. */
#include "entrypoint/identity/identity.h"

#include "entrypoint/mounts/mounts.h"
#include "entrypoint/scratch/scratch.h"
#include "protocol/paths.h"

#include <string.h>
#include <unistd.h>

enum {
    DOCUMENT_MAX = 64 << 20
};

static bool read_if_present(int folder, const char *name, struct buf *text, struct err *err)
{
    return !file_exists(folder, name) || file_read_beneath(folder, name, text, err);
}

json_t *auth_store_read_json(int folder, const char *name, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(DOCUMENT_MAX);
    if (!read_if_present(folder, name, &text, err))
        return NULL;
    OWNED_JSON json_t *document = text.len ? json_from_buf(&text) : json_object();
    if (json_is_object(document))
        return json_incref(document);
    err_set(err, "its %s is damaged; mend or remove that file, then run `sandbox up`", name);
    return NULL;
}

bool auth_store_write_json(int folder, const char *name, json_t *document, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, document, JSON_INDENT(2));
    buf_add_char(&text, '\n');
    return file_publish(folder, name, &text, 0600, err);
}

static bool split_dotenv(int folder, const struct auth_store *store, struct buf *value,
                         struct buf *rest, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(DOCUMENT_MAX);
    if (!read_if_present(folder, store->file, &text, err))
        return false;
    dotenv_split(buf_str(&text), store->member, value, rest);
    return true;
}

/* token stays empty if there is no login, as after a logout. */
static bool auth_store_read(int folder, const struct auth_store *store, struct buf *token,
                            struct err *err)
{
    if (!store->token)
        return split_dotenv(folder, store, token, NULL, err);
    OWNED_JSON json_t *document = auth_store_read_json(folder, store->file, err);
    buf_add(token, json_text_at(document, store->token));
    return document != NULL;
}

static bool write_dotenv(int folder, const struct auth_store *store, json_t *content,
                         struct err *err)
{
    OWNED_BUF struct buf old = {0};
    OWNED_BUF struct buf text = {0};
    if (!split_dotenv(folder, store, &old, &text, err))
        return false;
    if (json_is_string(content))
        buf_addf(&text, "%s=%s\n", store->member, json_string_value(content));
    return text.len ? file_publish(folder, store->file, &text, 0600, err)
                    : dir_remove_tree(folder, store->file, err);
}

/* With NULL content, it takes the login out. The rest of the file stays. */
static bool auth_store_write(int folder, const struct auth_store *store, json_t *content,
                             struct err *err)
{
    if (!store->token)
        return write_dotenv(folder, store, content, err);
    OWNED_JSON json_t *document =
        store->member ? auth_store_read_json(folder, store->file, err) : json_incref(content);
    if (store->member && !document)
        return false;
    if (store->member && content)
        json_object_set(document, store->member, content);
    else if (store->member)
        json_object_del(document, store->member);
    return json_object_size(document) ? auth_store_write_json(folder, store->file, document, err)
                                      : dir_remove_tree(folder, store->file, err);
}

/* A login is our copy only if its
 * token is one that we wrote; any other was made inside, and stays. */

#define DIGEST_LIST ".sandbox-copy" /* digests of the tokens that we wrote, one to a line */

struct volume {
    enum agent_id id;
    int folder;
    const struct auth_store *copy; /* where our copy is; NULL if there is none */
    struct digest copy_digest;
    const struct auth_store *own; /* likewise for a login that was made inside */
    bool has_own;
    const char *unread; /* a file that could not be read, and so is not touched */
};

/* Logins in a form that agent_table has no store for. */
static bool has_unusual_login(const struct volume *volume)
{
    if (agent_table[volume->id].encrypted_auth_file)
        return file_exists(volume->folder, agent_table[volume->id].encrypted_auth_file);
    OWNED_JSON json_t *auth = volume->id == AGENT_CODEX
                                  ? auth_store_read_json(volume->folder, "auth.json", ERR_IGNORED)
                                  : NULL;
    const char *mode = json_text_at(auth, "auth_mode");
    return *mode && !str_starts(mode, "chatgpt") && !str_eq(mode, "apikey");
}

static void inspect_volume(struct volume *volume, struct err *err)
{
    struct err absent;
    OWNED_BUF struct buf digest_list = BUF_CAPPED(1024);
    (void)file_read_beneath(volume->folder, DIGEST_LIST, &digest_list, &absent);
    for (size_t i = 0; i < COUNT(agent_table->stores); i++) {
        const struct auth_store *store = &agent_table[volume->id].stores[i];
        OWNED_BUF struct buf token = {0};
        if (store->file && !auth_store_read(volume->folder, store, &token, err))
            volume->unread = store->file;
        struct digest digest = digest_buf(&token);
        if (token.len && strstr(buf_str(&digest_list), digest.hex)) {
            volume->copy = store;
            volume->copy_digest = digest;
        } else if (token.len) {
            volume->own = store;
        }
    }
    if (volume->own && volume->copy && str_eq(volume->own->file, volume->copy->file))
        volume->copy = NULL;
    volume->has_own = volume->own || has_unusual_login(volume);
}

static bool remove_copy(struct volume *volume, struct err *err)
{
    if (volume->copy && !auth_store_write(volume->folder, volume->copy, NULL, err))
        return false;
    volume->copy = NULL;
    return volume->unread || dir_remove_tree(volume->folder, DIGEST_LIST, err);
}

static const struct auth_store *store_for(enum agent_id id, const char *kind)
{
    for (size_t i = 0; i < COUNT(agent_table->stores); i++)
        if (str_eq(agent_table[id].stores[i].kind, kind))
            return &agent_table[id].stores[i];
    return NULL;
}

static bool replace_copy(struct volume *volume, const struct frame *credential, struct err *err)
{
    const struct auth_store *store = store_for(volume->id, field_text(credential, "kind"));
    OWNED_JSON json_t *content =
        json_loads(field_text(credential, "content"), JSON_DECODE_ANY, NULL);
    if (!store || !content)
        return err_set(err, "the host sent a login of an unknown kind");
    if (str_eq(volume->unread, store->file))
        return false; /* inspect_volume has set err */
    if (volume->copy && volume->copy != store && !remove_copy(volume, err))
        return false;
    /* List both tokens first, so that after a kill either is still known as our copy. */
    OWNED_BUF struct buf digest_list = {0};
    buf_addf(&digest_list, "%s\n%s\n", digest_text(field_text(credential, "token")).hex,
             volume->copy_digest.hex);
    if (!file_publish(volume->folder, DIGEST_LIST, &digest_list, 0600, err) ||
        !auth_store_write(volume->folder, store, content, err))
        return false;
    volume->copy = store;
    buf_truncate(&digest_list, sizeof(struct digest));
    return file_publish(volume->folder, DIGEST_LIST, &digest_list, 0600, err);
}

static bool update_login(struct volume *volume, const struct frame *request,
                         const struct buf *credential, struct err *err)
{
    OWNED_STRS struct strs withdrawn = {0};
    field_all(request, "withdraw", &withdrawn);
    inspect_volume(volume, err);
    if (volume->has_own || strs_has(&withdrawn, agent_table[volume->id].name))
        return remove_copy(volume, err);
    return !credential ||
           replace_copy(volume,
                        &(struct frame){FRAME_CREDENTIAL, credential->data, credential->len}, err);
}

static bool install_in_volume(struct volume *volume, const struct frame *request,
                              const struct buf *credential, struct err *err)
{
    OWNED char *path = path_join(PATH_HOME, agent_table[volume->id].folder);
    OWNED_STRS struct strs volumes = {0};
    state_get(STATE_VOLUMES, &volumes);
    if ((!strs_has(&volumes, path) || !mounts_is_mount_point(path)) &&
        !scratch_home_accepts(credential))
        return !credential ||
               err_refuse(err, "to write its login to %s, which is not its volume", path);
    OWNED_FD int folder = dir_make(path, 0700, err);
    volume->folder = folder;
    if (folder < 0 || !update_login(volume, request, credential, err))
        return false;
    const char *kind = credential && volume->copy ? volume->copy->kind : NULL;
    bool is_setup = request->type == FRAME_SETUP;
    if ((kind || is_setup) && !agent_first_start_prepare(folder, volume->id, kind, err))
        return false;
    return !is_setup || agent_first_start_link_skills(folder, volume->id, err);
}

void install_agent(enum agent_id id, const struct frame *request, const struct buf *credential,
                   struct buf *report)
{
    struct volume volume = {.id = id};
    struct err err;
    json_wipe_on_free();
    if (!install_in_volume(&volume, request, credential, &err)) {
        OWNED char *key = str_fmt("%s_problem", agent_table[id].name);
        field_add(report, key, err.text);
    }
    field_add(report, agent_table[id].name, volume.has_own ? "own" : volume.copy ? "copy" : "none");
}

bool agent_login_remove(enum agent_id id, struct strs *own, struct err *err)
{
    const struct agent *agent = &agent_table[id];
    OWNED char *path = path_join(PATH_HOME, agent->folder);
    OWNED_FD int folder = dir_open(path, ERR_IGNORED);
    for (size_t i = 0; folder >= 0 && i < COUNT(agent->stores); i++) {
        const struct auth_store *store = &agent->stores[i];
        OWNED_BUF struct buf token = {0};
        if (!store->file || !auth_store_read(folder, store, &token, ERR_IGNORED) || !token.len)
            continue;
        if (!placeholder_matches(token.data))
            strs_keep(own, path_join(path, store->file));
        if (!auth_store_write(folder, store, NULL, err))
            return false;
    }
    if (folder >= 0 && agent->encrypted_auth_file &&
        unlinkat(folder, agent->encrypted_auth_file, 0) == 0)
        strs_keep(own, path_join(path, agent->encrypted_auth_file));
    return folder < 0 || dir_remove_tree(folder, DIGEST_LIST, err);
}
