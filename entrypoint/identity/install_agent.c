/* An agent's login goes into its CLI's own file, in its volume. A login is our copy only if its
 * token is one that we wrote; any other was made inside, and stays. */
#include "entrypoint/identity/credentials.h"

#include "base/digest.h"
#include "base/fs.h"
#include "base/json_wipe.h"
#include "base/path.h"
#include "entrypoint/identity/agent_first_start.h"
#include "entrypoint/identity/auth_store.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/shared_state.h"
#include "entrypoint/scratch/scratch.h"
#include "protocol/paths.h"

#include <string.h>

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

/* Logins that are in no store of ours. */
static bool has_unusual_login(const struct volume *volume)
{
    struct err ignored;
    if (agent_table[volume->id].encrypted_auth_file)
        return file_exists(volume->folder, agent_table[volume->id].encrypted_auth_file);
    OWNED_JSON json_t *auth = volume->id == AGENT_CODEX
                                  ? auth_store_read_json(volume->folder, "auth.json", &ignored)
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

static bool replace(struct volume *volume, const struct frame *credential, struct err *err)
{
    const struct auth_store *store = store_for(volume->id, field_text(credential, "kind"));
    OWNED_JSON json_t *content =
        json_loads(field_text(credential, "content"), JSON_DECODE_ANY, NULL);
    if (!store || !content)
        return err_set(err, "the host sent a login of an unknown kind");
    if (str_eq(volume->unread, store->file))
        return false; /* survey has said why */
    if (volume->copy && volume->copy != store && !remove_copy(volume, err))
        return false;
    /* Both tokens, and first: whenever we are cut short, what is there is known to be ours. */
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

static bool apply(struct volume *volume, const struct frame *request, const struct buf *credential,
                  struct err *err)
{
    OWNED_STRS struct strs withdrawn = {0};
    field_all(request, "withdraw", &withdrawn);
    inspect_volume(volume, err);
    if (volume->has_own || strs_has(&withdrawn, agent_table[volume->id].name))
        return remove_copy(volume, err);
    return !credential ||
           replace(volume, &(struct frame){FRAME_CREDENTIAL, credential->data, credential->len},
                   err);
}

static bool install(struct volume *volume, const struct frame *request,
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
    if (folder < 0 || !apply(volume, request, credential, err))
        return false;
    const char *kind = credential && volume->copy ? volume->copy->kind : NULL;
    bool is_setup = request->type == FRAME_SETUP;
    return (!(kind || is_setup) || agent_first_start_prepare(folder, volume->id, kind, err)) &&
           (!is_setup || agent_first_start_link_skills(folder, volume->id, err));
}

void install_agent(enum agent_id id, const struct frame *request, const struct buf *credential,
                   struct buf *report)
{
    struct volume volume = {.id = id};
    struct err err;
    json_wipe_on_free();
    if (!install(&volume, request, credential, &err)) {
        OWNED char *key = str_fmt("%s_problem", agent_table[id].name);
        field_add(report, key, err.text);
    }
    field_add(report, agent_table[id].name, volume.has_own ? "own" : volume.copy ? "copy" : "none");
}
