#include "scratch/pool.h"

#include <unistd.h>

#define KIND "pools"
#define KEY_SETTINGS "pool_settings"

/* All that could make a new sandbox differ from one that waits. */
static struct digest settings_digest(const struct sandbox *sandbox, const struct snapshot *snapshot)
{
    const struct config *config = sandbox->layout.config;
    OWNED_BUF struct buf all = {0};
    buf_addf(&all, "%lld\n%s\n%s\n%s\n", (long long)sandbox->pin.account.id,
             snapshot_text(snapshot, "image_id"), sandbox->layout.workspace,
             sandbox->endpoint.address);
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        if (config->text[which] && setting_shapes_sandbox(which))
            buf_addf(&all, "%s=%s\n", setting_rows[which].name, config->text[which]);
    for (size_t i = 0; i < config->services.count; i++)
        buf_addf(&all, "%s=%s\n", config->services.items[i].name, config->services.items[i].raw);
    return digest_buf(&all);
}

static json_t *load(const struct snapshot *snapshot)
{
    json_t *pool = NULL;
    return state_load(KIND, snapshot->key.text, &pool, ERR_IGNORED) ? pool : NULL;
}

static bool is_for(json_t *pool, const struct sandbox *sandbox, const struct snapshot *snapshot)
{
    return str_eq(json_text_at(pool, "settings"), settings_digest(sandbox, snapshot).hex);
}

static bool is_member(const struct scratch *scratch, const struct snapshot *snapshot)
{
    return str_eq(scratch_text(scratch, KEY_POOL), snapshot->key.text);
}

static bool is_waiting(const struct scratch *scratch, json_t *pool)
{
    return str_eq(scratch_text(scratch, "phase"), PHASE_POOLED) &&
           str_eq(scratch_text(scratch, KEY_SETTINGS), json_text_at(pool, "settings"));
}

static bool hold_member(const char *id, const struct snapshot *snapshot, struct scratch *scratch)
{
    return scratch_load(id, scratch, ERR_IGNORED) && is_member(scratch, snapshot) &&
           scratch_try_hold(scratch) && scratch_load(id, scratch, ERR_IGNORED) &&
           is_member(scratch, snapshot);
}

bool pool_claim(const struct sandbox *sandbox, const struct snapshot *snapshot,
                struct scratch *scratch, bool *needs_fill)
{
    OWNED_JSON json_t *pool = load(snapshot);
    OWNED_STRS struct strs ids = {0};
    *needs_fill = pool && is_for(pool, sandbox, snapshot);
    if (pool && !*needs_fill)
        log_note("the pool of %s was made under other settings, so this starts a new sandbox",
                 snapshot->name);
    if (*needs_fill)
        scratch_ids(&ids);
    for (size_t i = 0; i < ids.count; i++) {
        if (hold_member(ids.items[i], snapshot, scratch) && is_waiting(scratch, pool)) {
            /* Before it gets a credential. If we are killed, the next filling removes it. */
            scratch_set(scratch, "phase", PHASE_CREATING);
            json_object_del(scratch->state, KEY_SETTINGS);
            if (scratch_save_unsynced(scratch, ERR_IGNORED))
                return true;
        }
        scratch_free(scratch);
    }
    return false;
}

static size_t count_waiting(const struct snapshot *snapshot, json_t *pool)
{
    OWNED_STRS struct strs ids = {0};
    size_t count = 0;
    scratch_ids(&ids);
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_SCRATCH struct scratch member = SCRATCH_NONE;
        count += scratch_load(ids.items[i], &member, ERR_IGNORED) && is_member(&member, snapshot) &&
                 is_waiting(&member, pool);
    }
    return count;
}

static bool is_running(const struct sandbox *sandbox, const struct scratch *member)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED char *name = scratch_container_name(sandbox->names.login, member->id);
    return container_inspect(&sandbox->engine, name, &container, ERR_IGNORED) &&
           container.state == CONTAINER_RUNNING;
}

/* Also those that were left half made, and those that no longer run. With no pool, all go. */
static bool remove_surplus(const struct sandbox *sandbox, const struct snapshot *snapshot,
                           json_t *pool, struct err *err)
{
    OWNED_STRS struct strs ids = {0};
    int64_t kept = 0;
    scratch_ids(&ids);
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_SCRATCH struct scratch member = SCRATCH_NONE;
        if (!scratch_load(ids.items[i], &member, ERR_IGNORED) || !is_member(&member, snapshot))
            continue;
        /* A caller would pass over one that we hold. */
        if (sandbox && kept < json_count_at(pool, "size") && is_waiting(&member, pool) &&
            is_running(sandbox, &member))
            kept++;
        else if (hold_member(ids.items[i], snapshot, &member) &&
                 !scratch_destroy(member.id, true, err))
            return false;
    }
    return true;
}

static int lock_pool(const struct snapshot *snapshot, struct err *err)
{
    OWNED char *name = str_fmt("pool-%s", snapshot->key.text);
    return state_lock(name, err);
}

bool pool_remove(const struct snapshot *snapshot, struct err *err)
{
    state_delete(KIND, snapshot->key.text); /* which ends a filling */
    OWNED_FD int lock = lock_pool(snapshot, err);
    return lock >= 0 && remove_surplus(NULL, snapshot, NULL, err);
}

bool pool_fill(struct sandbox *sandbox, const struct scratch_request *request, struct err *err)
{
    const struct snapshot *snapshot = request->snapshot;
    OWNED_FD int lock = sandbox_connect(sandbox, err) ? lock_pool(snapshot, err) : -1;
    for (bool is_first = true; lock >= 0; is_first = false) {
        OWNED_JSON json_t *pool = load(snapshot);
        OWNED_SCRATCH struct scratch member = SCRATCH_NONE;
        if (!is_for(pool, sandbox, snapshot))
            return true;
        if (is_first && !remove_surplus(sandbox, snapshot, pool, err))
            return false;
        if ((int64_t)count_waiting(snapshot, pool) >= json_count_at(pool, "size"))
            return true;
        if (!scratch_create_for_pool(sandbox, request, &member, err))
            return false;
        scratch_set(&member, KEY_SETTINGS, json_text_at(pool, "settings"));
        scratch_set(&member, "phase", PHASE_POOLED);
        if (!scratch_save(&member, err))
            return false;
    }
    return false;
}

bool pool_set(struct sandbox *sandbox, const struct scratch_request *request, size_t size,
              struct err *err)
{
    if (!size)
        return pool_remove(request->snapshot, err);
    if (!sandbox_connect(sandbox, err) || !snapshot_check_image(sandbox, request->snapshot, err))
        return false;
    OWNED_JSON json_t *pool = json_pack("{s:I,s:s}", "size", (json_int_t)size, "settings",
                                        settings_digest(sandbox, request->snapshot).hex);
    return state_save_synced(KIND, request->snapshot->key.text, pool, err) &&
           pool_fill(sandbox, request, err);
}

/* A new program, with the caller's settings and none of its descriptors. */
void pool_fill_in_background(const struct sandbox *sandbox, const struct snapshot *snapshot)
{
    const char *program = sandbox->layout.program;
    if (!program || proc_fork_daemon(-1) != 0)
        return;
    execl(program, program, POOL_FILL_OPTION, snapshot->name, NULL);
    _exit(1);
}

json_t *pool_describe(const struct sandbox *sandbox, const struct snapshot *snapshot)
{
    OWNED_JSON json_t *pool = load(snapshot);
    return !pool ? NULL
                 : json_pack("{s:s,s:I,s:I,s:b}", "snapshot", snapshot->name, "size",
                             (json_int_t)json_count_at(pool, "size"), "ready",
                             (json_int_t)count_waiting(snapshot, pool), "usable",
                             is_for(pool, sandbox, snapshot));
}
