#include "scratch/up.h"

#include "base/clock.h"
#include "base/log.h"
#include "container/container.h"
#include "egress/container.h"
#include "identity/enrol.h"
#include "identity/identity.h"
#include "os/cancel.h"
#include "os/job.h"
#include "os/patience.h"
#include "protocol/places.h"
#include "run/record/record.h"
#include "sandbox/announce.h"
#include "sandbox/provision.h"
#include "scratch/destroy.h"
#include "scratch/luggage.h"
#include "scratch/storage.h"
#include "scratch/transfer.h"
#include "verify/verify.h"

#include <stdlib.h>

struct climb {
    struct sandbox *sandbox;
    struct scratch *scratch;
    const struct scratch_order *order;
    int lock;
    struct identity identity;
    struct scratch_spec spec;
    json_t *container;
    struct link cloning;
};

static void climb_free(struct climb *self)
{
    fd_close(&self->lock);
    link_close(&self->cloning);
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
    return err_cure(err, "Rename the folder.");
}

bool scratch_order(struct sandbox *sandbox, const char *repository, const struct strs *agents,
                   struct scratch_order *order, struct err *err)
{
    order->top = depot_find_top(&sandbox->layout, repository, err);
    if (!order->top || !survives_json(order->top, err) ||
        !survives_json(sandbox->layout.workspace, err))
        return false;
    scratch_choose_settings(sandbox);
    return luggage_pack(&sandbox->layout, agents, &order->luggage, err);
}

void scratch_order_free(struct scratch_order *order)
{
    free(order->top);
    buf_free(&order->luggage);
}

static bool identify(struct climb *self, struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_FD int lock = pin_lock(sandbox->layout.workspace, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err) ||
        !identity_resolve(&sandbox->layout, &sandbox->pin, ASK_IF_UNSEEN, &self->identity, err) ||
        !sandbox_name(sandbox, &self->identity.verdict.account, err))
        return false;
    scratch_name(sandbox, self->scratch->id);
    announce_identity(&self->identity);
    return enrol_instance(sandbox, &self->identity, err);
}

static bool set_up(struct climb *self, struct warm *warm, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    *warm = warm_for(sandbox, self->container, self->identity.token.secret);
    if (sandbox_network(sandbox) == NETWORK_OPEN) /* only a placeholder may go in */
        secret_free(&self->identity.token.secret);
    struct provision provision = {.blueprint = &self->spec.blueprint,
                                  .container = self->container,
                                  .identity = &self->identity,
                                  .env = &(struct strs){0},
                                  .warm = warm};
    if (provision_run(&provision, err) &&
        (!self->order || scratch_await_clone(self->scratch, &self->cloning, err)) &&
        verify_if_strict(sandbox, self->container, &self->spec.plan, err))
        return warm_remember(sandbox, warm, err);
    warm_forget(sandbox);
    return false;
}

/* Before any container, so that whatever a kill leaves behind can be found. */
static bool write_record(struct climb *self, const char *run, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    const struct settings *settings = &sandbox->layout.settings;
    struct scratch *scratch = self->scratch;
    OWNED char *name = identity_git_name(settings, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(settings, &sandbox->pin, sandbox->names.login);
    scratch_set(scratch, "login", sandbox->names.login);
    scratch_set(scratch, "workspace", sandbox->layout.workspace);
    scratch_set(scratch, "repository", self->order->top);
    scratch_set(scratch, "engine", sandbox->endpoint.address);
    scratch_set(scratch, "created", clock_iso(clock_wall_us()).text);
    scratch_set(scratch, "git_name", name);
    scratch_set(scratch, "git_email", email);
    scratch_set(scratch, "run", run);
    json_object_set_new(scratch->record, "account_id", json_integer(sandbox->pin.account.id));
    scratch_note_settings(sandbox, scratch);
    storage_choose(scratch, *setting(settings, SET_SKILLS));
    return scratch_save(scratch, err);
}

static bool pack(void *context, struct buf *fields, struct err *err)
{
    const struct climb *self = context;
    return scratch_prepare(&self->sandbox->layout, self->order->top, self->scratch, fields, err);
}

/* The repository is packed and the gate starts while the container does, and the sandbox is set up
 * while git checks the files out. */
static bool make(struct climb *self, const char *run, struct warm *warm, struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_JOB struct job packer = JOB_NONE;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_BUF struct buf fields = {0};
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || !job_start(&packer, JOB_DETACHED, pack, self, err) ||
        !sandbox_connect(sandbox, err) || !identify(self, err))
        return false;
    announce_start(sandbox, &self->identity, &self->spec.plan);
    self->lock = sandbox_lock(sandbox, err);
    return self->lock >= 0 && write_record(self, run, err) &&
           storage_make_container(sandbox, self->scratch, &self->spec, &gate, err) &&
           container_start(&sandbox->engine, sandbox->names.container, err) &&
           sandbox_inspect(sandbox, &self->container, err) &&
           cancel_await(packer.link.fd, POLLIN, 0, err) && job_finish(&packer, &fields, err) &&
           scratch_fill(sandbox, self->scratch, self->container, &fields, &self->order->luggage,
                        &self->cloning, err) &&
           job_finish(&gate, NULL, err) && set_up(self, warm, err);
}

bool scratch_create(struct sandbox *sandbox, const struct scratch_order *order, const char *run,
                    struct scratch *scratch, struct warm *warm, struct err *err)
{
    CLEANUP(climb_free)
    struct climb self = {
        .sandbox = sandbox, .scratch = scratch, .order = order, .lock = -1, .cloning = LINK_CLOSED};
    if (!scratch_new(scratch, err))
        return false;
    if (make(&self, run, warm, err)) {
        scratch_set(scratch, "phase", PHASE_READY);
        if (scratch_save(scratch, err))
            return true;
    }
    struct err untidy;
    if (self.lock < 0 ? !scratch_forget(scratch, &untidy)
                      : !scratch_remove(sandbox, scratch, NULL, &untidy))
        log_warning("%s; `sandbox scratch destroy %s` tries again", untidy.text, scratch->id);
    return false;
}

bool scratch_up(struct sandbox *sandbox, struct warm *warm, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    CLEANUP(climb_free)
    struct climb self = {.sandbox = sandbox, .scratch = &scratch, .cloning = LINK_CLOSED};
    OWNED_JOB struct job gate = JOB_NONE;
    self.lock = scratch_find(sandbox, &scratch, &self.container, err);
    if (self.lock < 0 || !identify(&self, err))
        return false;
    /* The spec borrows from this description, while self.container is read again. */
    OWNED_JSON json_t *found = json_incref(self.container);
    if (!scratch_spec_load(sandbox, found, &self.spec, err) ||
        !gate_begin(&self.spec.blueprint, found, &gate, err))
        return false;
    if (!scratch_wake(sandbox, found, err) || !sandbox_inspect(sandbox, &self.container, err))
        return false;
    return job_finish(&gate, NULL, err) && set_up(&self, warm, err);
}

static bool scratch_up_patiently(struct sandbox *sandbox, struct warm *warm, struct err *err)
{
    for (struct patience patience = {0}; !scratch_up(sandbox, warm, err);)
        if (!patience_again(&patience, err))
            return false;
    return true;
}

bool scratch_or_sandbox_up(struct sandbox *sandbox, const struct up_options *options,
                           struct warm *warm, struct err *err)
{
    if (sandbox->names.scratch)
        return scratch_up_patiently(sandbox, warm, err);
    return sandbox_up(sandbox, options, warm, err);
}
