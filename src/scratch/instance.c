/* A scratch sandbox as a `struct sandbox`: opening and finding one. */
#include "scratch/scratch.h"

#include "egress/egress.h"
#include "scratch/snapshot.h"

enum {
    ABANDONED_IDLE_MS = 60000 /* that of one run, so that it stops if the recorder is killed */
};

void scratch_name(struct sandbox *sandbox, const char *id)
{
    struct names *names = &sandbox->names;
    struct arena *arena = &sandbox->layout.arena;
    sandbox->kind = &scratch_kind;
    names->scratch = arena_fmt(arena, "%s", id);
    names->container = arena_keep(arena, scratch_container_name(names->login, id));
    names->gate = arena_fmt(arena, "%s-gate", names->container);
    environment_load(sandbox);
}

bool scratch_choose_settings(struct sandbox *sandbox, struct err *err)
{
    if (!sandbox->layout.config->text[SET_NETWORK])
        layout_set(&sandbox->layout, SET_NETWORK, network_name(NETWORK_ALLOWLIST));
    if (sandbox->layout.config->network == NETWORK_OPEN) {
        layout_set(&sandbox->layout, SET_LLM, "none");
        log_warning(
            "SANDBOX_NETWORK=open leaves the scratch sandbox without a gate, and so without "
            "any login; `sandbox config unset SANDBOX_NETWORK` gives it both");
    }
    return !*sandbox->layout.config->cluster || pod_choose_settings(sandbox, err);
}

void scratch_load_timers(struct sandbox *sandbox, const struct scratch *scratch)
{
    sandbox->expires_ms = json_count_at(scratch->state, KEY_EXPIRES);
    sandbox->idle_ms = json_count_at(scratch->state, KEY_IDLE);
    if (!sandbox->idle_ms && *scratch_text(scratch, "run"))
        sandbox->idle_ms = ABANDONED_IDLE_MS;
}

void scratch_save_settings(const struct sandbox *sandbox, struct scratch *scratch)
{
    json_t *values = json_object();
    config_store(sandbox->layout.config, values, KEPT_BY_GATE | KEPT_BY_SCRATCH);
    json_object_set_new(scratch->state, "settings", values);
}

bool scratch_open(const char *id, struct scratch *scratch, struct sandbox *sandbox, struct err *err)
{
    if (!scratch_load(id, scratch, err))
        return false;
    if (!scratch->state)
        return scratch_unknown(id, err);
    OWNED_STRS struct strs own = {0};
    strs_addf(&own, "%s=%s", setting_rows[SET_WORKSPACE].name, scratch_text(scratch, "workspace"));
    strs_addf(&own, "%s=%s", setting_rows[SET_LOGIN].name, scratch_text(scratch, "login"));
    if (!sandbox_open_with(sandbox, &own, err))
        return false;
    scratch_name(sandbox, scratch->id);
    scratch_load_timers(sandbox, scratch);
    layout_restore(&sandbox->layout, json_at(scratch->state, "settings"),
                   KEPT_BY_GATE | KEPT_BY_SCRATCH);
    sandbox->is_pod = *scratch_text(scratch, KEY_CLUSTER);
    if (sandbox->is_pod || *sandbox->layout.config->cluster)
        layout_set(&sandbox->layout, SET_CLUSTER, scratch_text(scratch, KEY_CLUSTER));
    return true;
}

bool scratch_enter(const char *id, struct sandbox *sandbox, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_open(id, &scratch, sandbox, err))
        return false;
    if (scratch_is_expired(&scratch)) {
        scratch_expire_all();
        err_usage(err, "the time of the scratch sandbox %s is up", id);
        err_code(err, CODE_NOT_FOUND);
        return err_hint(err,
                        "Create another. `sandbox events` says where its unmerged work was saved.");
    }
    const struct config *requested = sandbox->layout.requested, *has = sandbox->layout.config;
    int64_t account = json_count_at(scratch.state, "account_id");
    bool lacks_strict = requested->strict && !has->strict;
    if (account && account != sandbox->pin.account.id)
        err_refuse(err, "to use %s: its workspace is now pinned to another account", id);
    else if (lacks_strict || requested->network > has->network)
        err_refuse(err, "to use %s: it was made without the wall that %s asks for", id,
                   setting_rows[lacks_strict ? SET_STRICT : SET_NETWORK].name);
    else
        return true;
    return err_hint(err, "Create another. `sandbox scratch merge %s` still brings its work back.",
                    id);
}

bool scratch_is_on_other_engine(const struct sandbox *sandbox, const struct scratch *scratch)
{
    return scratch->state && !*scratch_text(scratch, KEY_CLUSTER) &&
           !str_eq(scratch_text(scratch, "engine"), sandbox->endpoint.address);
}

static bool explain_absence(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct err *err)
{
    const char *engine = scratch_text(scratch, "engine");
    if (str_eq(scratch_text(scratch, "phase"), PHASE_POOLED))
        return scratch_unknown(scratch->id, err);
    if (scratch_is_on_other_engine(sandbox, scratch)) {
        err_set(err, "the scratch sandbox %s is not on this engine, but on %s", scratch->id,
                *engine ? engine : "the default one");
        return err_hint(err, "Choose that with DOCKER_HOST or DOCKER_CONTEXT.");
    }
    if (sandbox->is_pod && str_eq(scratch_text(scratch, "phase"), PHASE_READY)) {
        err_set(err, "the scratch sandbox %s is lost: its pod was deleted or evicted", scratch->id);
        err_code(err, CODE_LOST);
        return err_hint(
            err,
            json_at(scratch->state, KEY_COLLECTED)
                ? "`sandbox scratch merge %s` brings back the work that was last collected."
                : "No work was collected from it. `sandbox scratch destroy %s` clears what is "
                  "left.",
            scratch->id);
    }
    size_t i;
    json_t *path;
    json_array_foreach (json_at(scratch->state, KEY_SAVED), i, path)
        log_note("its unmerged work is in %s", json_string_value(path));
    err_set(err, "the scratch sandbox %s %s", scratch->id,
            str_eq(scratch_text(scratch, "phase"), PHASE_READY)
                ? "has lost its files: something else removed them from the engine"
                : "was left half made or half removed");
    return err_hint(err, "`sandbox scratch destroy %s` clears what is left.", scratch->id);
}

/* There stays none if the volume is gone too. */
static bool replace_lost_container(const struct sandbox *sandbox, const struct scratch *scratch,
                                   struct container_info *container, struct err *err)
{
    bool has_volume;
    if (!storage_find(sandbox, &has_volume, err))
        return false;
    if (!has_volume)
        return true;
    conn_cache_delete(sandbox);
    if (!gate_stop(sandbox, err) || !storage_make_container(sandbox, scratch, err))
        return err_context(err, "making a new container for %s", scratch->id);
    log_note("the container of %s was removed; a new one has its clone and home", scratch->id);
    return sandbox_inspect(sandbox, container, err);
}

int scratch_find(struct sandbox *sandbox, struct scratch *scratch, struct container_info *container,
                 struct err *err)
{
    OWNED_FD int lock = sandbox_connect(sandbox, err) ? sandbox_lock(sandbox, err) : -1;
    if (lock < 0 || !scratch_load(sandbox->names.scratch, scratch, err) ||
        (!scratch->state && !scratch_unknown(scratch->id, err)))
        return -1;
    bool is_ready = str_eq(scratch_text(scratch, "phase"), PHASE_READY);
    if (is_ready && !storage_is_chosen(scratch) && !scratch_migrate(sandbox, scratch, err))
        return -1;
    if (is_ready && json_at(scratch->state, KEY_RESTORING) &&
        !scratch_is_on_other_engine(sandbox, scratch) && !restore_finish(sandbox, scratch, err))
        return -1;
    if (!sandbox_inspect(sandbox, container, err))
        return -1;
    if (is_ready && !container->state && !sandbox->is_pod &&
        !replace_lost_container(sandbox, scratch, container, err))
        return -1;
    if (is_ready && container->state)
        return fd_move(&lock);
    explain_absence(sandbox, scratch, err);
    return -1;
}

static bool refuse_while_busy(const struct sandbox *sandbox, const struct container_info *container,
                              struct err *err)
{
    OWNED_STRS struct strs running = {0};
    (void)activity_list(sandbox, container, &running, err); /* only for their names */
    OWNED char *text = running.count ? strs_join_some(&running) : str_dup("a command");
    err_refuse(err, "to destroy %s while these run in it: %s", sandbox->names.scratch, text);
    err_code(err, CODE_BUSY);
    if (sandbox->is_pod)
        return err_hint(err,
                        "Let them end, or end them with `sandbox exec --in %s kill -USR1 1`, which "
                        "keeps the work. --force drops it.",
                        sandbox->names.scratch);
    return err_hint(err,
                    "Let them end, or end them with `docker stop %s`, which keeps the work. "
                    "--force drops it.",
                    sandbox->names.container);
}

static bool try_closing(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                        struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_FD int lock = scratch_find(sandbox, scratch, &container, err);
    if (lock < 0 || !container_resume(sandbox, &container, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, &container);
    if (!channel_open(&address, conn, err))
        return false;
    struct frame reply;
    if (!channel_request(conn, FRAME_SCRATCH_CLOSE, NULL, &reply, err))
        return false;
    return field_count(&reply, "idle") || refuse_while_busy(sandbox, &container, err);
}

bool scratch_close(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                   struct err *err)
{
    for (struct backoff backoff = {0}; !try_closing(sandbox, scratch, conn, err);)
        if (!backoff_retry(&backoff, err))
            return err->code == CODE_LOST;
    return true;
}

bool scratch_identify(struct up *up, const char *id, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    OWNED_FD int lock = pin_lock(sandbox->layout.workspace, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err))
        return false;
    if (!identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN, &up->identity,
                          err) ||
        !sandbox_name(sandbox, &up->identity.token_info.account, err))
        return false;
    scratch_name(sandbox, id);
    mount_plan_for_scratch(&up->plan);
    return identity_register(sandbox, &up->identity, err);
}

static bool inspect_existing(struct up *up, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    struct backoff backoff = {0};
    do {
        fd_close(&up->lock);
        up->lock = scratch_find(up->sandbox, &scratch, &up->container, err);
    } while (up->lock < 0 && backoff_retry(&backoff, err));
    up->repository =
        arena_fmt(&up->sandbox->layout.arena, "%s", scratch_text(&scratch, "repository"));
    return up->lock >= 0;
}

/* The wait is without the sandbox's lock, so that its work can be read meanwhile. */
static bool open_existing(struct up *up, struct err *err)
{
    if (!inspect_existing(up, err))
        return false;
    if (up->sandbox->layout.config->scratch_max && !container_is_up(&up->container)) {
        fd_close(&up->lock);
        if (!scratch_queue_wait(up->sandbox, &up->ticket, err) || !inspect_existing(up, err))
            return false;
    }
    return scratch_identify(up, up->sandbox->names.scratch, err);
}

const struct sandbox_kind scratch_kind = {.open = open_existing, .inspect = inspect_existing};
