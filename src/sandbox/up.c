#include "sandbox/up.h"

#include "base/fd.h"
#include "base/log.h"
#include "config/strict.h"
#include "container/container.h"
#include "container/publish.h"
#include "egress/posture.h"
#include "identity/enrol.h"
#include "identity/identity.h"
#include "instance/reach.h"
#include "mounts/committed_hooks.h"
#include "mounts/coverage.h"
#include "mounts/credential_watch.h"
#include "mounts/git_stubs.h"
#include "os/patience.h"
#include "run/record/live.h"
#include "sandbox/announce.h"
#include "sandbox/ascent.h"
#include "sandbox/provision.h"
#include "verify/verify.h"
#include "volumes/pending.h"

static bool look_at_instance(struct ascent *self, struct err *err)
{
    return sandbox_inspect(self->sandbox, &self->container, err) &&
           (!self->container || self->options->recreate ||
            posture_settle(self->sandbox, self->container, err));
}

static bool take_instance(struct ascent *self, struct err *err)
{
    if (!sandbox_name(self->sandbox, &self->identity.verdict.account, err))
        return false;
    self->instance_lock = sandbox_lock(self->sandbox, err);
    if (self->instance_lock < 0)
        return false;
    git_stubs_remove(&self->sandbox->layout, self->sandbox->names.login);
    committed_hooks_write_back(&self->sandbox->layout, self->sandbox->names.login);
    return look_at_instance(self, err);
}

/* Everything that can refuse comes before the pin is written. */
static bool identify(struct ascent *self, struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    self->pin_lock = pin_lock(sandbox->layout.workspace, err);
    if (self->pin_lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err))
        return false;
    bool named = *sandbox_setting(sandbox, SET_LOGIN) || *sandbox->pin.login;
    if (named && !take_instance(self, err))
        return false;
    enum asking asking = !self->options->asked_for          ? ASK_IF_UNSEEN
                         : container_is_up(self->container) ? ASK_IF_OLD
                                                            : ASK_ALWAYS;
    bool ok = identity_resolve(&sandbox->layout, &sandbox->pin, asking, &self->identity, err) &&
              (named || take_instance(self, err)) &&
              mount_plan_make(&sandbox->layout, sandbox->names.login, sandbox->engine.socket,
                              &self->plan, err) &&
              enrol_instance(sandbox, &self->identity, err);
    fd_close(&self->pin_lock);
    return ok;
}

static bool provision(struct ascent *self, struct warm *warm, bool may_restart,
                      struct provision *result, struct err *err)
{
    *warm = warm_for(self->sandbox, self->container, self->identity.token.secret);
    *result = (struct provision){.blueprint = &self->blueprint,
                                 .container = self->container,
                                 .identity = &self->identity,
                                 .env = &self->options->env,
                                 .warm = warm,
                                 .may_restart = may_restart,
                                 .just_started = self->started};
    return provision_run(result, err);
}

/* A file that the host replaces slips out from under its mount. A restart mounts it again and keeps
 * what is installed; a new container is for when that cannot do. Neither may end somebody's work.
 */
static bool set_up(struct ascent *self, struct warm *warm, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    struct provision result;
    struct coverage coverage =
        self->started ? (struct coverage){0} : coverage_of(self->container, &self->plan);
    bool may_stop = !self->started && !self->has_drifted;
    bool lacks_wall =
        strict_is_on(&sandbox->layout.settings) ? coverage.has_missing : coverage.lacks_required;
    if (provision(self, warm, may_stop, &result, err))
        return true;
    if (!may_stop || !result.lacking || !result.idle)
        return false;
    if (!coverage.has_stale && !lacks_wall) {
        log_note("restarting the idle %s: %s lost its mount", sandbox->names.container,
                 result.lacking->source);
        if (!container_stop(sandbox, self->container, &(struct farewell){0}, err))
            return false;
    } else {
        log_note("replacing the idle %s: it lacks the right mount for %s", sandbox->names.container,
                 result.lacking->source);
        if (!ascent_discard(self, err))
            return false;
    }
    return ascent_start(self, err) && provision(self, warm, false, &result, err);
}

static bool remember(const struct ascent *self, const struct warm *warm, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    git_stubs_remember(&sandbox->layout, sandbox->names.login, &self->plan);
    committed_hooks_remember(&self->plan);
    return credential_watch_save(sandbox, &self->plan, err) && warm_remember(sandbox, warm, err);
}

static bool prove_if_strict(struct ascent *self, struct err *err)
{
    if (verify_if_strict(self->sandbox, self->container, &self->plan, err))
        return true;
    warm_forget(self->sandbox);
    return false;
}

static bool bring_up(struct ascent *self, struct warm *warm, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || (!container_is_up(self->container) && !pending_recover(sandbox, err)) ||
        !ascent_draw_blueprint(self, err) ||
        (self->container && !ascent_settle_existing(self, err)))
        return false;
    bool is_new = !self->container, was_up = container_is_up(self->container);
    if ((was_up ? ascent_resume(self, err) : ascent_start(self, err)) && set_up(self, warm, err) &&
        prove_if_strict(self, err))
        return remember(self, warm, err);
    if (self->started || !was_up)
        ascent_undo_start(self, is_new);
    return publish_explain(&self->blueprint.ports, err);
}

static bool bring_up_patiently(struct ascent *self, struct warm *warm, struct err *err)
{
    for (struct patience patience = {0}; !bring_up(self, warm, err);) {
        self->started = false;
        if (!patience_again(&patience, err) || !look_at_instance(self, err))
            return false;
    }
    return true;
}

bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct warm *warm,
                struct err *err)
{
    CLEANUP(ascent_free)
    struct ascent self = {
        .sandbox = sandbox, .options = options, .pin_lock = -1, .instance_lock = -1};
    if (!recipe_make(&sandbox->layout.settings, &self.recipe, err) ||
        !reach_check_local(sandbox, err) || !sandbox_connect(sandbox, err) || !identify(&self, err))
        return false;
    announce_identity(&self.identity);
    if (options->asked_for || !container_is_up(self.container))
        announce_start(sandbox, &self.identity, &self.plan);
    live_sweep(&sandbox->layout);
    if (!bring_up_patiently(&self, warm, err))
        return false;
    if (options->published)
        *options->published = publish_recorded(self.container);
    return true;
}
