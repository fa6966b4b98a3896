/* Each scratch sandbox's record, and the list of them all. */
#include "scratch/scratch.h"

#include "events/events.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define KIND "scratch"

static char *all_folder(void)
{
    OWNED char *state = state_folder();
    return path_join(state, KIND);
}

static void locate(struct scratch *scratch, const char *id)
{
    OWNED char *all = all_folder();
    OWNED char *copy = str_dup(id);
    (void)snprintf(scratch->id, sizeof scratch->id, "%s", copy);
    free(scratch->folder);
    scratch->folder = path_join(all, copy);
}

static bool scratch_id_is_valid(const char *id)
{
    return strlen(id) == SCRATCH_ID_LENGTH && strspn(id, "0123456789abcdef") == SCRATCH_ID_LENGTH;
}

/* By their folders, which come before the records and go after them. */
void scratch_ids(struct strs *ids)
{
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_open(all, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (scratch_id_is_valid(names.items[i]))
            strs_add(ids, names.items[i]);
}

bool scratch_new(struct scratch *scratch, struct err *err)
{
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_make(all, 0700, err);
    if (folder < 0)
        return false;
    for (int made = -1; made < 0;) {
        unsigned char bytes[SCRATCH_ID_LENGTH / 2];
        char id[sizeof scratch->id];
        randombytes_buf(bytes, sizeof bytes);
        locate(scratch, sodium_bin2hex(id, sizeof id, bytes, sizeof bytes));
        made = mkdirat(folder, id, 0700);
        if (made < 0 && errno != EEXIST)
            return err_sys(err, "cannot create %s", scratch->folder);
    }
    scratch->state = json_pack("{s:s}", "phase", PHASE_CREATING);
    scratch->hold = dir_open(scratch->folder, err);
    return scratch->hold >= 0 &&
           (flock(scratch->hold, LOCK_EX) == 0 || err_sys(err, "cannot lock %s", scratch->folder));
}

bool scratch_unknown(const char *id, struct err *err)
{
    err_usage(err, "there is no scratch sandbox \"%.80s\"", id);
    err_code(err, CODE_NOT_FOUND);
    return err_hint(err, "`sandbox scratch list` shows those that there are.");
}

static bool has_folder(const char *id)
{
    OWNED char *all = all_folder();
    OWNED char *path = path_join(all, id);
    return scratch_id_is_valid(id) && path_is_dir(path);
}

bool scratch_exists(const char *id)
{
    struct name_file named = name_read(SCRATCH_NAMES, id);
    return has_folder(id) || has_folder(named.id);
}

/* A whole id may be one that only the engine knows. */
static bool resolve(const char *text, struct scratch *scratch, struct err *err)
{
    bool is_id = has_folder(text), is_ambiguous = false;
    struct name_file named = is_id ? NAME_FILE_NONE : name_read(SCRATCH_NAMES, text);
    OWNED_STRS struct strs ids = {0};
    const char *id = has_folder(named.id) ? named.id : scratch_id_is_valid(text) ? text : NULL;
    if (!id) {
        scratch_ids(&ids);
        id = id_by_prefix(&ids, text, &is_ambiguous, err);
    }
    if (!id)
        return !is_ambiguous && scratch_unknown(text, err);
    locate(scratch, id);
    return true;
}

bool scratch_load(const char *id, struct scratch *scratch, struct err *err)
{
    if (!resolve(id, scratch, err))
        return false;
    json_release(&scratch->state);
    scratch->state = NULL;
    if (state_load(KIND, scratch->id, &scratch->state, err))
        return true;
    return err_hint(err,
                    "If an upgrade does not help, `sandbox scratch destroy --force %s` removes "
                    "it, with its work.",
                    scratch->id);
}

bool scratch_save(const struct scratch *scratch, struct err *err)
{
    return state_save_synced(KIND, scratch->id, scratch->state, err);
}

bool scratch_save_unsynced(const struct scratch *scratch, struct err *err)
{
    return state_save(KIND, scratch->id, scratch->state, err);
}

bool scratch_delete_state(const struct scratch *scratch, struct err *err)
{
    OWNED char *lock = str_fmt("scratch-%s", scratch->id);
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_make(all, 0700, err);
    name_remove(SCRATCH_NAMES, scratch_text(scratch, "name"), scratch->id);
    state_delete(KIND, scratch->id);
    state_delete_lock(lock);
    return folder >= 0 && dir_remove_tree(folder, scratch->id, err);
}

void scratch_free(struct scratch *scratch)
{
    free(scratch->folder);
    json_release(&scratch->state);
    fd_close(&scratch->hold);
    *scratch = SCRATCH_NONE;
}

bool scratch_try_hold(struct scratch *scratch)
{
    OWNED_FD int folder = dir_open(scratch->folder, ERR_IGNORED);
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
        scratch->hold = fd_move(&folder);
    return scratch->hold >= 0;
}

char *scratch_container_name(const char *login, const char *id)
{
    return str_fmt("%s-scratch-%s", login, id);
}

bool scratch_is_held(const struct scratch *scratch)
{
    OWNED_FD int folder = dir_open(scratch->folder, ERR_IGNORED);
    return folder >= 0 && flock(folder, LOCK_SH | LOCK_NB) < 0;
}

const char *scratch_text(const struct scratch *scratch, const char *key)
{
    return json_text_at(scratch->state, key);
}

void scratch_set(struct scratch *scratch, const char *key, const char *value)
{
    json_object_set_new(scratch->state, key, json_text(value));
}

static json_t *labels_of(const struct scratch *scratch)
{
    json_t *labels = json_at(scratch->state, "labels");
    return labels ? json_incref(labels) : json_object();
}

void scratch_add_event(const struct scratch *scratch, const char *type, json_t *facts)
{
    json_t *all = json_pack("{s:O?,s:o,s:s}", "name", json_at(scratch->state, "name"), "labels",
                            labels_of(scratch), "repository", scratch_text(scratch, "repository"));
    json_object_update_new(all, facts);
    events_add(scratch_text(scratch, "workspace"), type, scratch->id, all);
}

static const char *state_of(const struct sandbox *sandbox, const struct scratch *scratch,
                            const char *on_engine)
{
    bool is_ready = str_eq(scratch_text(scratch, "phase"), PHASE_READY);
    bool is_held = scratch_is_held(scratch);
    if (*scratch_text(scratch, KEY_POOL) && !scratch_is_on_other_engine(sandbox, scratch) &&
        (is_held || str_eq(scratch_text(scratch, "phase"), PHASE_POOLED)))
        return PHASE_POOLED;
    if (!is_ready && is_held)
        return scratch->state ? scratch_text(scratch, "phase") : PHASE_CREATING;
    if (!*on_engine && scratch_is_on_other_engine(sandbox, scratch))
        return "elsewhere";
    if (!is_ready || (*scratch_text(scratch, "run") && !is_held &&
                      !run_can_be_adopted(scratch_text(scratch, "run"))))
        return "abandoned";
    return *on_engine ? on_engine : "lost";
}

static json_t *describe(const struct sandbox *sandbox, const struct scratch *scratch, json_t *known)
{
    static const char *const keys[] = {"name",      "created", "repository", "login",
                                       "workspace", "run",     KEY_CLUSTER};
    json_t *row = json_pack("{s:s,s:s}", "id", scratch->id, "state",
                            state_of(sandbox, scratch, json_text_at(known, "state")));
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *text =
            scratch_text(scratch->state ? scratch : &(struct scratch){.state = known}, keys[i]);
        json_object_set_new(row, keys[i], json_text(*text ? text : NULL));
    }
    int64_t expires_ms = json_count_at(scratch->state, KEY_EXPIRES);
    const char *base = scratch_text(scratch, "base");
    json_object_update_new(row, json_pack("{s:o,s:s?,s:O?,s:s?}", "labels", labels_of(scratch),
                                          "base_commit", *base ? base : NULL, KEY_IDLE,
                                          json_at(scratch->state, KEY_IDLE), "expires_at",
                                          expires_ms ? clock_iso(expires_ms * 1000).text : NULL));
    const char *login = json_text_at(row, "login");
    OWNED char *container = *login ? scratch_container_name(login, scratch->id) : NULL;
    json_object_set_new(row, "container", json_text(container));
    return row;
}

/* By id. A gate or its volume may be all that is left of one, and has the state "". */
static void add_known(json_t *known, const struct strs *labels, const char *state)
{
    const char *id = label_of(labels, LABEL_SCRATCH);
    const char *so_far = json_text_at(json_object_get(known, id), "state");
    if (!str_eq(label_of(labels, LABEL_ROLE), ROLE_SCRATCH))
        state = "";
    if (scratch_id_is_valid(id) && (!*so_far || (*state && str_eq(so_far, "stopped"))))
        json_object_set_new(known, id,
                            json_pack("{s:s,s:s,s:s}", "state", state, "login",
                                      label_of(labels, LABEL_LOGIN), "workspace",
                                      label_of(labels, LABEL_WORKSPACE)));
}

static bool ask_engine(const struct engine *engine, json_t *known, struct err *err)
{
    OWNED_CONTAINERS struct container_list containers = {0};
    OWNED_OBJECTS struct object_list volumes = {0};
    if (!container_list(engine, (struct container_filter){.label = LABEL_SCRATCH}, &containers,
                        err) ||
        (!*engine->namespace && !object_list(engine, VOLUME, LABEL_SCRATCH, &volumes, err)))
        return false;
    for (size_t i = 0; i < containers.count; i++) {
        const struct container_info *container = &containers.items[i];
        add_known(known, &container->labels,
                  container_is_up(container) || *engine->namespace ? container->status : "stopped");
    }
    for (size_t i = 0; i < volumes.count; i++)
        add_known(known, &volumes.items[i].labels,
                  storage_holds_clone(volumes.items[i].id) ? "stopped" : "");
    return true;
}

static bool ask_cluster(const char *name, json_t *asked, json_t *known)
{
    OWNED_SANDBOX struct sandbox sandbox = {.layout.is_quiet = true};
    struct err err;
    if (!json_object_get(asked, name)) {
        bool ok = sandbox_open(&sandbox, &err);
        if (ok)
            layout_set(&sandbox.layout, SET_CLUSTER, name);
        ok = ok && sandbox_choose_cluster(&sandbox, &err) &&
             (json_object_get(asked, sandbox.layout.config->cluster) ||
              (sandbox_connect(&sandbox, &err) && ask_engine(&sandbox.engine, known, &err)));
        if (!ok)
            log_warning("%s: %s", name, err.text);
        json_object_set_new(asked, name, json_boolean(ok));
    }
    return json_is_true(json_object_get(asked, name));
}

/* That of each record, and that of the settings. */
static void ask_clusters(const struct sandbox *sandbox, const struct strs *ids, json_t *known)
{
    OWNED_JSON json_t *asked = json_object();
    for (size_t i = 0; i < ids->count; i++) {
        OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
        (void)scratch_load(ids->items[i], &scratch, ERR_IGNORED);
        const char *name = scratch_text(&scratch, KEY_CLUSTER);
        if (*name && !ask_cluster(name, asked, known))
            json_object_set_new(known, scratch.id, json_pack("{s:s}", "state", "unreachable"));
    }
    if (sandbox->layout.config && *sandbox->layout.config->cluster)
        (void)ask_cluster(sandbox->layout.config->cluster, asked, known);
}

void scratch_insert_by_age(json_t *rows, json_t *row)
{
    size_t at = json_array_size(rows);
    while (at && strcmp(json_text_at(json_array_get(rows, at - 1), "created"),
                        json_text_at(row, "created")) > 0)
        at--;
    json_array_insert_new(rows, at, row);
}

json_t *scratch_list(const struct sandbox *sandbox, bool of_pools, struct err *err)
{
    OWNED_JSON json_t *known = json_object();
    OWNED_STRS struct strs ids = {0};
    if (!ask_engine(&sandbox->engine, known, err))
        return NULL;
    scratch_ids(&ids);
    ask_clusters(sandbox, &ids, known);
    const char *id;
    json_t *facts;
    json_object_foreach (known, id, facts)
        if (!strs_has(&ids, id) && str_eq(json_text_at(facts, "login"), sandbox->names.login))
            strs_add(&ids, id);
    json_t *rows = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
        if (!scratch_load(ids.items[i], &scratch, err))
            log_warning("%s", err->text);
        if (!scratch.state && !json_object_get(known, scratch.id) && scratch_is_held(&scratch))
            continue; /* so far it is only an id, and may be for a pool */
        OWNED_JSON json_t *row = describe(sandbox, &scratch, json_object_get(known, scratch.id));
        if (str_eq(json_text_at(row, "state"), PHASE_POOLED) == of_pools)
            scratch_insert_by_age(rows, json_incref(row));
    }
    return rows;
}
