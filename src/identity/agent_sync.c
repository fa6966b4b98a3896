#include "identity/agents.h"

#define KIND "logins"

/* A login may be in a keychain other than login.keychain-db, the only one that is watched. */
enum {
    KEYCHAIN_RECHECK_S = 15 * 60
};

void agent_sync_free(struct agent_sync *agents)
{
    fd_close(&agents->lock);
    json_release(&agents->state);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        secret_free(&agents->credentials[id].credential);
}

bool agent_sync_load(struct agent_sync *agents)
{
    json_release(&agents->state);
    return state_load(KIND, sandbox_key(agents->sandbox).text, &agents->state, ERR_IGNORED) &&
           agents->state;
}

void agent_sync_delete(const struct sandbox *sandbox)
{
    state_delete(KIND, sandbox_key(sandbox).text);
}

static json_t *entry_of(const struct agent_sync *agents, enum agent_id id)
{
    return json_object_get(agents->state, agent_table[id].name);
}

static bool field_is(json_t *entry, const char *name, const char *text)
{
    return str_eq(json_text_at(entry, name), text);
}

static void put(json_t *entry, const char *name, const char *text)
{
    if (text && *text)
        json_object_set_new(entry, name, json_text(text));
    else
        json_object_del(entry, name);
}

/* Empty fields are left out, so that a warm command parses less. */
static void put_time(json_t *entry, const char *name, int64_t seconds)
{
    if (seconds)
        json_object_set_new(entry, name, json_integer(seconds));
    else
        json_object_del(entry, name);
}

static bool is_due(const struct agent_sync *agents, json_t *entry,
                   const struct agent_fingerprint *fingerprint)
{
    const char *variable = json_text_at(entry, "variable");
    int64_t due = json_count_at(entry, "due");
    bool is_same_source = field_is(entry, "where", fingerprint->where.text);
    bool has_changed =
        !field_is(entry, "files", fingerprint->files) || (due && due <= clock_wall_s());
    if (agents->trigger == SYNC_DURING_RUN)
        return is_same_source && !*variable && has_changed;
    if (agents->trigger == SYNC_AT_SETUP || !is_same_source)
        return true;
    if (*variable && !*env_text(variable))
        return false;
    return has_changed || !field_is(entry, "variables", fingerprint->variables.text);
}

static bool has_unprinted_note(const struct agent_sync *agents, json_t *entry)
{
    return agents->trigger != SYNC_DURING_RUN && json_object_get(entry, "untold");
}

bool agent_sync_is_current(const struct agent_sync *agents)
{
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED_AGENT_SOURCE struct agent_source source = {0};
        agent_source_open(&source, &agents->sandbox->layout, id);
        struct agent_fingerprint fingerprint = agent_source_fingerprint(&source);
        if (is_due(agents, entry_of(agents, id), &fingerprint) ||
            has_unprinted_note(agents, entry_of(agents, id)))
            return false;
    }
    return true;
}

static int64_t next_check_time(const struct agent_source *source,
                               const struct agent_credential *result)
{
    int64_t now = clock_wall_s();
    int64_t expiry = result->expires_s > now ? result->expires_s : 0;
    if (source->locations.has_keychain && (!expiry || expiry > now + KEYCHAIN_RECHECK_S))
        return now + KEYCHAIN_RECHECK_S;
    return expiry;
}

static void read_credential(struct agent_sync *agents, const struct agent_source *source,
                            const struct agent_fingerprint *fingerprint)
{
    json_t *entry = entry_of(agents, source->id);
    struct agent_credential *result = &agents->credentials[source->id];
    OWNED_STRS struct strs writable = {0};
    json_to_strs(json_at(agents->state, "writable"), &writable);
    agent_credential_find(source, &writable, agents->trigger != SYNC_DURING_RUN, result);
    struct state_key sent = {""};
    if (result->credential)
        sent = state_key(secret_digest(result->credential).hex);
    bool note_is_new = agents->trigger == SYNC_AT_SETUP || !field_is(entry, "note", result->note);
    /* A file that is being rewritten is no logout. */
    if (!result->is_unreadable || !field_is(entry, "where", fingerprint->where.text)) {
        agents->to_send[source->id] = note_is_new || !field_is(entry, "sent", sent.text);
        put(entry, "sent", sent.text);
        put(entry, "variable", result->variable);
        put_time(entry, "expires", result->expires_s);
    }
    if (note_is_new)
        put(entry, "untold", *result->note ? "yes" : "");
    if (agents->trigger != SYNC_DURING_RUN)
        put(entry, "variables", fingerprint->variables.text);
    put(entry, "note", result->note);
    put(entry, "where", fingerprint->where.text);
    put(entry, "files", fingerprint->files);
    put_time(entry, "due", next_check_time(source, result));
}

/* A running container keeps the mounts that the settings have since dropped. */
static void note_writable_trees(json_t *state, const struct layout *layout,
                                const struct mounts *mounts)
{
    OWNED_STRS struct strs trees = {0};
    json_to_strs(json_at(state, "writable"), &trees);
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_BIND && !mount->read_only &&
            !layout_is_exposed(layout, mount->source) && !strs_has(&trees, mount->source))
            strs_add(&trees, mount->source);
    }
    json_object_set_new(state, "writable", json_from_strs(&trees));
}

bool agent_sync_read_host(struct agent_sync *agents, const struct mounts *mounts, struct err *err)
{
    const struct layout *layout = &agents->sandbox->layout;
    OWNED char *key = str_fmt(KIND "-%s", agents->sandbox->names.login);
    /* A run's output must not wait; the next tick tries again. */
    agents->lock =
        state_lock_within(key, agents->trigger == SYNC_DURING_RUN ? 0 : LOCK_WITHOUT_BUILD_MS, err);
    if (agents->lock < 0)
        return false;
    if (!agent_sync_load(agents) && !mounts)
        return err_set(err, "the sandbox was taken down");
    if (!agents->state)
        agents->state = json_object();
    if (mounts)
        note_writable_trees(agents->state, layout, mounts);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED_AGENT_SOURCE struct agent_source source = {0};
        agent_source_open(&source, layout, id);
        /* Before reading, so that a change in between is noticed next time. */
        struct agent_fingerprint fingerprint = agent_source_fingerprint(&source);
        if (!json_is_object(entry_of(agents, id)))
            json_object_set_new(agents->state, agent_table[id].name, json_object());
        if (is_due(agents, entry_of(agents, id), &fingerprint))
            read_credential(agents, &source, &fingerprint);
    }
    return true;
}

bool agent_sync_has_changes(const struct agent_sync *agents)
{
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (agents->to_send[id])
            return true;
    return false;
}

void agent_sync_add_fields(const struct agent_sync *agents, struct buf *payload)
{
    field_add_all(payload, "llm_permit", &agents->sandbox->layout.config->llm_permit);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (agents->to_send[id] && !agents->credentials[id].credential)
            field_add(payload, "withdraw", agent_table[id].name);
}

static void read_reply(json_t *entry, const char *name, const struct frame *reply)
{
    OWNED char *key = str_fmt("%s_problem", name);
    const char *holds = field_text(reply, name), *problem = field_text(reply, key);
    put(entry, "holds", str_eq(holds, "copy") || str_eq(holds, "own") ? holds : "");
    if (!*problem)
        return;
    OWNED char *note = str_fmt("%s is not set up in the sandbox: %.500s", name, problem);
    put(entry, "note", note);
    put(entry, "untold", "yes");
}

bool agent_sync_finish(struct agent_sync *agents, const struct frame *reply, struct err *err)
{
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        json_t *entry = entry_of(agents, id);
        if (reply)
            read_reply(entry, agent_table[id].name, reply);
        if (!has_unprinted_note(agents, entry))
            continue;
        /* With a login of its own, the sandbox has no use for the host's. */
        if (!field_is(entry, "holds", "own"))
            log_note("%s", json_text_at(entry, "note"));
        put(entry, "untold", "");
    }
    return state_save(KIND, sandbox_key(agents->sandbox).text, agents->state, err);
}

struct agent_auth_status agent_sync_status(const struct agent_sync *agents, enum agent_id id)
{
    json_t *entry = entry_of(agents, id);
    int64_t expires = json_count_at(entry, "expires");
    bool is_copy = field_is(entry, "holds", "copy");
    return (struct agent_auth_status){.has_login = !field_is(entry, "holds", ""),
                                      .is_copy = is_copy,
                                      .has_expired =
                                          is_copy && expires && expires <= clock_wall_s(),
                                      .note = json_text_at(entry, "note")};
}
