/* A scratch sandbox as a `struct sandbox`: opening, finding and making one. */
#include "scratch/scratch.h"

#include "egress/egress.h"
#include "scratch/fill.h"
#include "scratch/staging.h"

#include <stdlib.h>

void scratch_name(struct sandbox *sandbox, const char *id)
{
    struct names *names = &sandbox->names;
    struct pool *pool = &sandbox->layout.pool;
    sandbox->kind = &scratch_kind;
    names->scratch = pool_fmt(pool, "%s", id);
    names->container = pool_fmt(pool, "%s-scratch-%s", names->login, id);
    names->gate = pool_fmt(pool, "%s-gate", names->container);
}

static void scratch_choose_settings(struct sandbox *sandbox)
{
    if (!sandbox->layout.config->text[SET_NETWORK])
        layout_set(&sandbox->layout, SET_NETWORK, network_name(NETWORK_ALLOWLIST));
    if (sandbox->layout.config->network != NETWORK_OPEN)
        return;
    layout_set(&sandbox->layout, SET_LLM, "none");
    log_warning("SANDBOX_NETWORK=open leaves the scratch sandbox without a gate, and so without "
                "any login; `sandbox config unset SANDBOX_NETWORK` gives it both");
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
    scratch_name(sandbox, id);
    layout_restore(&sandbox->layout, json_at(scratch->state, "settings"),
                   KEPT_BY_GATE | KEPT_BY_SCRATCH);
    return true;
}

bool scratch_enter(const char *id, struct sandbox *sandbox, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_open(id, &scratch, sandbox, err))
        return false;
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
    if (is_ready && !storage_is_chosen(scratch) && !migrate_scratch(sandbox, scratch, err))
        return -1;
    if (!sandbox_inspect(sandbox, container, err))
        return -1;
    if (is_ready && !container->state && !replace_lost_container(sandbox, scratch, container, err))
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
            return false;
    return true;
}

/* A sandbox that is being made. */
struct creation {
    struct sandbox *sandbox;
    struct scratch *scratch;
    const struct scratch_request *request;
    const char *run;
    int lock;
    struct job packer;
    struct conn cloning;
};

static bool survives_json(const char *path, struct err *err)
{
    OWNED_JSON json_t *text = json_text(path);
    if (str_eq(json_string_value(text), path))
        return true;
    err_usage(err, "the path %s is not UTF-8", path);
    return err_hint(err, "Rename the folder.");
}

bool scratch_request_prepare(struct sandbox *sandbox, const char *repository,
                             const struct strs *agents, struct scratch_request *request,
                             struct err *err)
{
    request->top = staging_find_top(&sandbox->layout, repository, err);
    if (!request->top || !survives_json(request->top, err) ||
        !survives_json(sandbox->layout.workspace, err))
        return false;
    scratch_choose_settings(sandbox);
    return seed_files_pack(&sandbox->layout, agents, &request->seed_files, err);
}

void scratch_request_free(struct scratch_request *request)
{
    free(request->top);
    buf_free(&request->seed_files);
}

static bool identify(struct up *up, const char *id, struct err *err)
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
        pool_fmt(&up->sandbox->layout.pool, "%s", scratch_text(&scratch, "repository"));
    return up->lock >= 0;
}

static bool open_existing(struct up *up, struct err *err)
{
    return inspect_existing(up, err) && identify(up, up->sandbox->names.scratch, err);
}

const struct sandbox_kind scratch_kind = {.open = open_existing, .inspect = inspect_existing};

/* Before any container, so that whatever a kill leaves behind can be found. */
static bool write_record(const struct creation *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    const struct config *config = sandbox->layout.config;
    struct scratch *scratch = self->scratch;
    OWNED char *name = identity_git_name(config, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(config, &sandbox->pin, sandbox->names.login);
    scratch_set(scratch, "login", sandbox->names.login);
    scratch_set(scratch, "workspace", sandbox->layout.workspace);
    scratch_set(scratch, "repository", self->request->top);
    scratch_set(scratch, "engine", sandbox->endpoint.address);
    scratch_set(scratch, "created", clock_iso(clock_wall_us()).text);
    scratch_set(scratch, "git_name", name);
    scratch_set(scratch, "git_email", email);
    scratch_set(scratch, "run", self->run);
    json_object_set_new(scratch->state, "account_id", json_integer(sandbox->pin.account.id));
    scratch_save_settings(sandbox, scratch);
    storage_choose(scratch, config->skills.count);
    return scratch_save(scratch, err);
}

static bool pack(void *context, struct buf *fields, struct err *err)
{
    const struct creation *self = context;
    return scratch_prepare(&self->sandbox->layout, self->request->top, self->scratch, fields, err);
}

/* The repository is packed while the container starts. */
static bool open_new(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    struct sandbox *sandbox = up->sandbox;
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || !job_start(&self->packer, JOB_DETACHED, pack, self, err))
        return false;
    if (!sandbox_connect(sandbox, err) || !identify(up, self->scratch->id, err))
        return false;
    self->lock = sandbox_lock(sandbox, err);
    if (self->lock < 0 || !write_record(self, err))
        return false;
    up->repository = self->request->top;
    storage_list_volumes(sandbox, self->scratch, &up->volumes);
    return image_inputs_make(sandbox->layout.config, &up->inputs, err);
}

static bool inspect_new(struct up *up, struct err *err)
{
    return sandbox_inspect(up->sandbox, &up->container, err);
}

/* The sandbox is then set up while git checks the files out. */
static bool send_clone(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    OWNED_BUF struct buf fields = {0};
    return cancel_await(self->packer.conn.fd, POLLIN, 0, err) &&
           job_finish(&self->packer, &fields, err) &&
           scratch_fill(up->sandbox, self->scratch, &up->container, &fields,
                        &self->request->seed_files, &self->cloning, err);
}

static bool await_clone(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    return scratch_await_clone(self->scratch, &self->cloning, err);
}

bool scratch_create(struct sandbox *sandbox, const struct scratch_request *request, const char *run,
                    struct scratch *scratch, struct conn_cache *cache, struct err *err)
{
    static const struct sandbox_kind new_kind = {open_new, inspect_new, send_clone, await_clone};
    struct creation self = {sandbox, scratch, request, run, -1, JOB_NONE, CONN_CLOSED};
    if (!scratch_new(scratch, err))
        return false;
    sandbox->kind = &new_kind;
    bool ok = sandbox_up(sandbox, &(struct up_options){.context = &self}, cache, err);
    job_release(&self.packer);
    conn_close(&self.cloning);
    OWNED_FD int lock = self.lock;
    if (ok) {
        scratch_set(scratch, "phase", PHASE_READY);
        if (scratch_save(scratch, err))
            return true;
    }
    struct err cleanup;
    if (lock < 0 ? !scratch_delete_state(scratch, &cleanup)
                 : !scratch_remove(sandbox, scratch, NULL, &cleanup))
        log_warning("%s; `sandbox scratch destroy %s` tries again", cleanup.text, scratch->id);
    return false;
}
