/* An agent's login goes into its CLI's own file, in its volume. A login is our copy only if its
 * token is one that we wrote; any other was made inside, and stays. */
#include "entrypoint/identity/credentials.h"

#include "base/digest.h"
#include "base/fs.h"
#include "base/json_wipe.h"
#include "base/path.h"
#include "entrypoint/identity/first_start.h"
#include "entrypoint/identity/store.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/state.h"
#include "entrypoint/scratch/scratch.h"
#include "protocol/places.h"

#include <string.h>

#define LEDGER ".sandbox-copy" /* digests of the tokens that we wrote, one to a line */

struct volume {
    enum llm_id id;
    int folder;
    const struct store *copy; /* where our copy is; NULL if there is none */
    struct digest copy_digest;
    const struct store *own; /* likewise for a login that was made inside */
    bool has_own;
    const char *unread; /* a file that could not be read, and so is not touched */
};

/* Logins that are in no store of ours. */
static bool has_unusual_login(const struct volume *volume)
{
    struct err ignored;
    if (llms[volume->id].sealed_file)
        return file_exists(volume->folder, llms[volume->id].sealed_file);
    OWNED_JSON json_t *auth =
        volume->id == LLM_CODEX ? document_read(volume->folder, "auth.json", &ignored) : NULL;
    const char *mode = json_text_at(auth, "auth_mode");
    return *mode && !str_starts(mode, "chatgpt") && !str_eq(mode, "apikey");
}

static void survey(struct volume *volume, struct err *err)
{
    struct err absent;
    OWNED_BUF struct buf ledger = BUF_CAPPED(1024);
    (void)file_read_beneath(volume->folder, LEDGER, &ledger, &absent);
    for (size_t i = 0; i < COUNT(llms->stores); i++) {
        const struct store *store = &llms[volume->id].stores[i];
        OWNED_BUF struct buf token = {0};
        if (store->file && !store_read(volume->folder, store, &token, err))
            volume->unread = store->file;
        struct digest digest = digest_buf(&token);
        if (token.len && strstr(buf_str(&ledger), digest.hex)) {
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

static bool withdraw(struct volume *volume, struct err *err)
{
    if (volume->copy && !store_write(volume->folder, volume->copy, NULL, err))
        return false;
    volume->copy = NULL;
    return volume->unread || tree_remove(volume->folder, LEDGER, err);
}

static const struct store *store_for(enum llm_id id, const char *kind)
{
    for (size_t i = 0; i < COUNT(llms->stores); i++)
        if (str_eq(llms[id].stores[i].kind, kind))
            return &llms[id].stores[i];
    return NULL;
}

static bool replace(struct volume *volume, const struct frame *credential, struct err *err)
{
    const struct store *store = store_for(volume->id, field_text(credential, "kind"));
    OWNED_JSON json_t *content =
        json_loads(field_text(credential, "content"), JSON_DECODE_ANY, NULL);
    if (!store || !content)
        return err_set(err, "the host sent a login of an unknown kind");
    if (str_eq(volume->unread, store->file))
        return false; /* survey has said why */
    if (volume->copy && volume->copy != store && !withdraw(volume, err))
        return false;
    /* Both tokens, and first: whenever we are cut short, what is there is known to be ours. */
    OWNED_BUF struct buf ledger = {0};
    buf_addf(&ledger, "%s\n%s\n", digest_text(field_text(credential, "token")).hex,
             volume->copy_digest.hex);
    if (!file_publish(volume->folder, LEDGER, &ledger, 0600, err) ||
        !store_write(volume->folder, store, content, err))
        return false;
    volume->copy = store;
    buf_truncate(&ledger, sizeof(struct digest));
    return file_publish(volume->folder, LEDGER, &ledger, 0600, err);
}

static bool settle(struct volume *volume, const struct frame *request, const struct buf *credential,
                   struct err *err)
{
    OWNED_STRS struct strs withdrawn = {0};
    field_all(request, "withdraw", &withdrawn);
    survey(volume, err);
    if (volume->has_own || strs_has(&withdrawn, llms[volume->id].name))
        return withdraw(volume, err);
    return !credential ||
           replace(volume, &(struct frame){FRAME_CREDENTIAL, credential->data, credential->len},
                   err);
}

static bool install(struct volume *volume, const struct frame *request,
                    const struct buf *credential, struct err *err)
{
    OWNED char *path = path_join(PLACE_HOME, llms[volume->id].folder);
    OWNED_STRS struct strs volumes = {0};
    state_get(STATE_VOLUMES, &volumes);
    if ((!strs_has(&volumes, path) || !is_mount_point(path)) && !scratch_home_takes(credential))
        return !credential ||
               err_refuse(err, "to write its login to %s, which is not its volume", path);
    OWNED_FD int folder = dir_make(path, 0700, err);
    volume->folder = folder;
    if (folder < 0 || !settle(volume, request, credential, err))
        return false;
    const char *kind = credential && volume->copy ? volume->copy->kind : NULL;
    bool is_setup = request->type == FRAME_SETUP;
    return (!(kind || is_setup) || first_start_prepare(folder, volume->id, kind, err)) &&
           (!is_setup || first_start_link_skills(folder, volume->id, err));
}

void install_agent(enum llm_id id, const struct frame *request, const struct buf *credential,
                   struct buf *report)
{
    struct volume volume = {.id = id};
    struct err err;
    json_wipe_on_free();
    if (!install(&volume, request, credential, &err)) {
        OWNED char *key = str_fmt("%s_problem", llms[id].name);
        field_add(report, key, err.text);
    }
    field_add(report, llms[id].name, volume.has_own ? "own" : volume.copy ? "copy" : "none");
}
