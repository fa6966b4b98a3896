#include "scratch/up.h"

#include "base/clock.h"
#include "base/log.h"
#include "container/container.h"
#include "egress/gate_container.h"
#include "os/backoff.h"
#include "os/signals.h"
#include "sandbox/setup.h"
#include "sandbox/warnings.h"
#include "scratch/fill.h"
#include "scratch/scratch.h"
#include "scratch/storage.h"
#include "verify/verify.h"

#include <stdlib.h>

struct scratch_up_state {
    struct sandbox *sandbox;
    struct scratch *scratch;
    const struct scratch_request *request;
    int lock;
    struct identity identity;
    struct scratch_spec spec;
    json_t *container;
    struct conn cloning;
};

static void scratch_up_state_free(struct scratch_up_state *self)
{
    fd_close(&self->lock);
    conn_close(&self->cloning);
    identity_free(&self->identity);
    scratch_spec_free(&self->spec);
    json_release(&self->container);
}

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

static bool identify(struct scratch_up_state *self, struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_FD int lock = pin_lock(sandbox->layout.workspace, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err) ||
        !identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN, &self->identity,
                          err) ||
        !sandbox_name(sandbox, &self->identity.token_info.account, err))
        return false;
    scratch_name(sandbox, self->scratch->id);
    up_warn_identity(&self->identity);
    return identity_register(sandbox, &self->identity, err);
}

static bool set_up(struct scratch_up_state *self, struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    *cache = conn_cache_for(sandbox, self->container, self->identity.token.secret);
    if (sandbox_network(sandbox) == NETWORK_OPEN) /* only a placeholder may go in */
        secret_free(&self->identity.token.secret);
    struct sandbox_setup setup = {.spec = &self->spec.container_spec,
                                  .container = self->container,
                                  .identity = &self->identity,
                                  .env = &(struct strs){0},
                                  .cache = cache};
    if (sandbox_setup_run(&setup, err) &&
        (!self->request || scratch_await_clone(self->scratch, &self->cloning, err)) &&
        verify_if_strict(sandbox, self->container, &self->spec.plan, err))
        return conn_cache_save(sandbox, cache, err);
    conn_cache_delete(sandbox);
    return false;
}

/* Before any container, so that whatever a kill leaves behind can be found. */
static bool write_record(struct scratch_up_state *self, const char *run, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    const struct settings *settings = &sandbox->layout.settings;
    struct scratch *scratch = self->scratch;
    OWNED char *name = identity_git_name(settings, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(settings, &sandbox->pin, sandbox->names.login);
    scratch_set(scratch, "login", sandbox->names.login);
    scratch_set(scratch, "workspace", sandbox->layout.workspace);
    scratch_set(scratch, "repository", self->request->top);
    scratch_set(scratch, "engine", sandbox->endpoint.address);
    scratch_set(scratch, "created", clock_iso(clock_wall_us()).text);
    scratch_set(scratch, "git_name", name);
    scratch_set(scratch, "git_email", email);
    scratch_set(scratch, "run", run);
    json_object_set_new(scratch->state, "account_id", json_integer(sandbox->pin.account.id));
    scratch_save_settings(sandbox, scratch);
    storage_choose(scratch, *setting(settings, SET_SKILLS));
    return scratch_save(scratch, err);
}

static bool pack(void *context, struct buf *fields, struct err *err)
{
    const struct scratch_up_state *self = context;
    return scratch_prepare(&self->sandbox->layout, self->request->top, self->scratch, fields, err);
}

/* The repository is packed and the gate starts while the container does, and the sandbox is set up
 * while git checks the files out. */
static bool make(struct scratch_up_state *self, const char *run, struct conn_cache *cache,
                 struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_JOB struct job packer = JOB_NONE;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_BUF struct buf fields = {0};
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || !job_start(&packer, JOB_DETACHED, pack, self, err) ||
        !sandbox_connect(sandbox, err) || !identify(self, err))
        return false;
    up_warn_start(sandbox, &self->identity, &self->spec.plan);
    self->lock = sandbox_lock(sandbox, err);
    return self->lock >= 0 && write_record(self, run, err) &&
           storage_make_container(sandbox, self->scratch, &self->spec, &gate, err) &&
           container_start(&sandbox->engine, sandbox->names.container, err) &&
           sandbox_inspect(sandbox, &self->container, err) &&
           cancel_await(packer.conn.fd, POLLIN, 0, err) && job_finish(&packer, &fields, err) &&
           scratch_fill(sandbox, self->scratch, self->container, &fields,
                        &self->request->seed_files, &self->cloning, err) &&
           job_finish(&gate, NULL, err) && set_up(self, cache, err);
}

bool scratch_create(struct sandbox *sandbox, const struct scratch_request *request, const char *run,
                    struct scratch *scratch, struct conn_cache *cache, struct err *err)
{
    CLEANUP(scratch_up_state_free)
    struct scratch_up_state self = {.sandbox = sandbox,
                                    .scratch = scratch,
                                    .request = request,
                                    .lock = -1,
                                    .cloning = CONN_CLOSED};
    if (!scratch_new(scratch, err))
        return false;
    if (make(&self, run, cache, err)) {
        scratch_set(scratch, "phase", PHASE_READY);
        if (scratch_save(scratch, err))
            return true;
    }
    struct err untidy;
    if (self.lock < 0 ? !scratch_delete_state(scratch, &untidy)
                      : !scratch_remove(sandbox, scratch, NULL, &untidy))
        log_warning("%s; `sandbox scratch destroy %s` tries again", untidy.text, scratch->id);
    return false;
}

bool scratch_up(struct sandbox *sandbox, struct conn_cache *cache, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    CLEANUP(scratch_up_state_free)
    struct scratch_up_state self = {
        .sandbox = sandbox, .scratch = &scratch, .cloning = CONN_CLOSED};
    OWNED_JOB struct job gate = JOB_NONE;
    self.lock = scratch_find(sandbox, &scratch, &self.container, err);
    if (self.lock < 0 || !identify(&self, err))
        return false;
    /* The spec borrows from this description, while self.container is read again. */
    OWNED_JSON json_t *found = json_incref(self.container);
    if (!scratch_spec_load(sandbox, found, &self.spec, err) ||
        !gate_ensure_async(&self.spec.container_spec, found, &gate, err))
        return false;
    if (!scratch_start_container(sandbox, found, err) ||
        !sandbox_inspect(sandbox, &self.container, err))
        return false;
    return job_finish(&gate, NULL, err) && set_up(&self, cache, err);
}

static bool scratch_up_with_retry(struct sandbox *sandbox, struct conn_cache *cache,
                                  struct err *err)
{
    for (struct backoff backoff = {0}; !scratch_up(sandbox, cache, err);)
        if (!backoff_retry(&backoff, err))
            return false;
    return true;
}

bool scratch_or_sandbox_up(struct sandbox *sandbox, const struct up_options *options,
                           struct conn_cache *cache, struct err *err)
{
    if (sandbox->names.scratch)
        return scratch_up_with_retry(sandbox, cache, err);
    return sandbox_up(sandbox, options, cache, err);
}
