#include "scratch/instance.h"

#include "base/fd.h"
#include "base/log.h"
#include "config/saved_settings.h"
#include "config/strict.h"
#include "container/activity.h"
#include "container/container.h"
#include "egress/gate_container.h"
#include "os/backoff.h"
#include "sandbox/conn_cache.h"
#include "scratch/storage.h"

#include <stdlib.h>

void scratch_name(struct sandbox *sandbox, const char *id)
{
    struct names *names = &sandbox->names;
    struct pool *pool = &sandbox->layout.pool;
    names->scratch = pool_fmt(pool, "%s", id);
    names->container = pool_fmt(pool, "%s-scratch-%s", names->login, id);
    names->gate = pool_fmt(pool, "%s-gate", names->container);
}

void scratch_choose_settings(struct sandbox *sandbox)
{
    struct settings *settings = &sandbox->layout.settings;
    if (!*setting(settings, SET_NETWORK))
        settings->values[SET_NETWORK] = network_name(NETWORK_ALLOWLIST);
    if (sandbox_network(sandbox) != NETWORK_OPEN)
        return;
    settings->values[SET_LLM] = "none";
    log_warning("SANDBOX_NETWORK=open leaves the scratch sandbox without a gate, and so without "
                "any login; SANDBOX_NETWORK=allowlist gives it both");
}

void scratch_save_settings(const struct sandbox *sandbox, struct scratch *scratch)
{
    json_t *values = json_object();
    saved_settings_store(values, SAVED_FOR_SCRATCH, &sandbox->layout.settings);
    json_object_set_new(scratch->state, "settings", values);
}

static void restore_settings(struct settings *settings, const struct scratch *scratch)
{
    saved_settings_restore(json_at(scratch->state, "settings"), SAVED_FOR_SCRATCH, settings);
    if (strict_is_on(settings))
        strict_apply(settings);
}

static bool open_as_caller(const char *id, struct scratch *scratch, struct sandbox *sandbox,
                           struct err *err)
{
    if (!scratch_load(id, scratch, err))
        return false;
    if (!scratch->state)
        return scratch_unknown(id, err);
    setenv(setting_rows[SET_WORKSPACE].name, scratch_text(scratch, "workspace"), 1);
    setenv(setting_rows[SET_LOGIN].name, scratch_text(scratch, "login"), 1);
    if (!sandbox_open(sandbox, err))
        return false;
    scratch_name(sandbox, id);
    return true;
}

bool scratch_open(const char *id, struct scratch *scratch, struct sandbox *sandbox, struct err *err)
{
    if (!open_as_caller(id, scratch, sandbox, err))
        return false;
    restore_settings(&sandbox->layout.settings, scratch);
    return true;
}

bool scratch_enter(const char *id, struct sandbox *sandbox, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    struct settings *settings = &sandbox->layout.settings;
    if (!open_as_caller(id, &scratch, sandbox, err))
        return false;
    bool wants_strict = strict_is_on(settings);
    enum network wanted = sandbox_network(sandbox);
    restore_settings(settings, &scratch);
    int64_t account = json_count_at(scratch.state, "account_id");
    bool lacks_strict = wants_strict && !strict_is_on(settings);
    if (account && account != sandbox->pin.account.id)
        err_refuse(err, "to use %s: its workspace is now pinned to another account", id);
    else if (lacks_strict || wanted > sandbox_network(sandbox))
        err_refuse(err, "to use %s: it was made without the wall that %s asks for", id,
                   setting_rows[lacks_strict ? SET_STRICT : SET_NETWORK].name);
    else
        return true;
    return err_hint(err, "Create another. `sandbox scratch merge %s` still brings its work back.",
                    id);
}

bool scratch_is_on_other_engine(const struct sandbox *sandbox, const struct scratch *scratch)
{
    return scratch->state && !str_eq(scratch_text(scratch, "engine"), sandbox->endpoint.address);
}

static bool explain_absence(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct err *err)
{
    const char *engine = scratch_text(scratch, "engine");
    if (scratch_is_on_other_engine(sandbox, scratch)) {
        err_set(err, "the scratch sandbox %s is not on this engine, but on %s", scratch->id,
                *engine ? engine : "the default one");
        return err_hint(err, "Choose that with DOCKER_HOST or DOCKER_CONTEXT.");
    }
    err_set(err, "the scratch sandbox %s %s", scratch->id,
            str_eq(scratch_text(scratch, "phase"), PHASE_READY)
                ? "has lost its files: something else removed them from the engine"
                : "was left half made or half removed");
    return err_hint(err, "`sandbox scratch destroy %s` clears what is left.", scratch->id);
}

/* *container stays NULL if the volume is gone too. */
static bool replace_lost_container(const struct sandbox *sandbox, const struct scratch *scratch,
                                   json_t **container, struct err *err)
{
    OWNED_SCRATCH_SPEC struct scratch_spec spec = {0};
    bool has_volume;
    if (!storage_find(sandbox, &has_volume, err))
        return false;
    if (!has_volume)
        return true;
    conn_cache_delete(sandbox);
    if (!gate_stop(sandbox, err) || !storage_make_container(sandbox, scratch, &spec, NULL, err))
        return err_context(err, "making a new container for %s", scratch->id);
    log_note("the container of %s was removed; a new one has its clone and home", scratch->id);
    return sandbox_inspect(sandbox, container, err);
}

int scratch_find(struct sandbox *sandbox, struct scratch *scratch, json_t **container,
                 struct err *err)
{
    OWNED_FD int lock = sandbox_connect(sandbox, err) ? sandbox_lock(sandbox, err) : -1;
    if (lock < 0 || !scratch_load(sandbox->names.scratch, scratch, err) ||
        (!scratch->state && !scratch_unknown(scratch->id, err)))
        return -1;
    bool is_ready = str_eq(scratch_text(scratch, "phase"), PHASE_READY);
    if (is_ready && !storage_is_chosen(scratch) && !migrate_scratch(sandbox, scratch, err))
        return -1;
    if (!sandbox_inspect(sandbox, container, err))
        return -1;
    if (is_ready && !*container && !replace_lost_container(sandbox, scratch, container, err))
        return -1;
    if (is_ready && *container)
        return fd_move(&lock);
    explain_absence(sandbox, scratch, err);
    return -1;
}

bool scratch_start_container(const struct sandbox *sandbox, json_t *container, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    if (container_is_up(container))
        return !json_is_true(json_at(container, "State.Paused")) ||
               container_action(engine, sandbox->names.container, "unpause", err);
    return channel_folder_make(channel_address_of(engine, container).channel, err) &&
           container_start(engine, sandbox->names.container, err);
}

static bool refuse_while_busy(const struct sandbox *sandbox, json_t *container, struct err *err)
{
    OWNED_STRS struct strs running = {0};
    (void)activity_list(sandbox, container, &running, err); /* only for their names */
    OWNED char *text = running.count ? activity_text(&running) : str_dup("a command");
    err_refuse(err, "to destroy %s while these run in it: %s", sandbox->names.scratch, text);
    err_code(err, CODE_BUSY);
    return err_hint(err,
                    "Let them end, or end them with `docker stop %s`, which keeps the work. "
                    "--force drops it.",
                    sandbox->names.container);
}

static bool try_closing(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                        struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_FD int lock = scratch_find(sandbox, scratch, &container, err);
    if (lock < 0 || !scratch_start_container(sandbox, container, err))
        return false;
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    if (!channel_open(&address, sandbox_setting(sandbox, SET_TRANSPORT), conn, err))
        return false;
    OWNED_BUF struct buf request = {0};
    struct frame reply;
    field_add_count(&request, "version", PROTOCOL_VERSION);
    conn_queue(conn, FRAME_SCRATCH_CLOSE, &request);
    if (!channel_request(conn, &reply, err))
        return false;
    return field_count(&reply, "idle") || refuse_while_busy(sandbox, container, err);
}

bool scratch_close(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                   struct err *err)
{
    for (struct backoff backoff = {0}; !try_closing(sandbox, scratch, conn, err);)
        if (!backoff_retry(&backoff, err))
            return false;
    return true;
}
