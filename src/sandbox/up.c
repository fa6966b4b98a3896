#include "sandbox/up.h"

#include "base/fd.h"
#include "base/log.h"
#include "config/strict.h"
#include "container/container.h"
#include "container/publish.h"
#include "egress/isolation.h"
#include "instance/endpoint.h"
#include "os/backoff.h"
#include "run/record/lock.h"
#include "sandbox/setup.h"
#include "sandbox/up_steps.h"
#include "sandbox/warnings.h"
#include "verify/verify.h"
#include "volumes/volumes.h"

static bool inspect_instance(struct up_state *self, struct err *err)
{
    return sandbox_inspect(self->sandbox, &self->container, err) &&
           (!self->container || self->options->recreate ||
            isolation_enforce(self->sandbox, self->container, err));
}

static bool lock_instance(struct up_state *self, struct err *err)
{
    if (!sandbox_name(self->sandbox, &self->identity.token_info.account, err))
        return false;
    self->instance_lock = sandbox_lock(self->sandbox, err);
    if (self->instance_lock < 0)
        return false;
    mount_leftovers_remove(&self->sandbox->layout, self->sandbox->names.login);
    mount_hooks_write_back(&self->sandbox->layout, self->sandbox->names.login);
    return inspect_instance(self, err);
}

/* Everything that can refuse comes before the pin is written. */
static bool identify(struct up_state *self, struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    self->pin_lock = pin_lock(sandbox->layout.workspace, err);
    if (self->pin_lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err))
        return false;
    bool named = *sandbox_setting(sandbox, SET_LOGIN) || *sandbox->pin.login;
    if (named && !lock_instance(self, err))
        return false;
    enum github_check_policy policy = !self->options->is_explicit        ? GITHUB_CHECK_IF_UNSEEN
                                      : container_is_up(self->container) ? GITHUB_CHECK_IF_OLD
                                                                         : GITHUB_CHECK_ALWAYS;
    bool ok = identity_resolve(&sandbox->layout, &sandbox->pin, policy, &self->identity, err) &&
              (named || lock_instance(self, err)) &&
              mount_plan_make(&sandbox->layout, sandbox->names.login, sandbox->engine.socket,
                              &self->plan, err) &&
              identity_register(sandbox, &self->identity, err);
    fd_close(&self->pin_lock);
    return ok;
}

static bool run_setup(struct up_state *self, struct conn_cache *cache, bool may_restart,
                      struct sandbox_setup *result, struct err *err)
{
    *cache = conn_cache_for(self->sandbox, self->container, self->identity.token.secret);
    *result = (struct sandbox_setup){.spec = &self->spec,
                                     .container = self->container,
                                     .identity = &self->identity,
                                     .env = &self->options->env,
                                     .cache = cache,
                                     .may_restart = may_restart,
                                     .just_started = self->started};
    return sandbox_setup_run(result, err);
}

/* A file that the host replaces slips out from under its mount. A restart mounts it again and keeps
 * what is installed; a new container is for when that cannot do. Neither may end somebody's work.
 */
static bool set_up(struct up_state *self, struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    struct sandbox_setup result;
    struct mount_diff diff =
        self->started ? (struct mount_diff){0} : mount_diff_of(self->container, &self->plan);
    bool may_stop = !self->started && !self->has_drifted;
    bool lacks_wall =
        strict_is_on(&sandbox->layout.settings) ? diff.has_missing : diff.lacks_required;
    if (run_setup(self, cache, may_stop, &result, err))
        return true;
    if (!may_stop || !result.lacking || !result.idle)
        return false;
    if (!diff.has_stale && !lacks_wall) {
        log_note("restarting the idle %s: %s lost its mount", sandbox->names.container,
                 result.lacking->source);
        if (!container_stop(sandbox, self->container, &(struct save_result){0}, err))
            return false;
    } else {
        log_note("replacing the idle %s: it lacks the right mount for %s", sandbox->names.container,
                 result.lacking->source);
        if (!up_discard(self, err))
            return false;
    }
    return up_start(self, err) && run_setup(self, cache, false, &result, err);
}

static bool save_state(const struct up_state *self, const struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    mount_leftovers_save(&sandbox->layout, sandbox->names.login, &self->plan);
    mount_hooks_save(&self->plan);
    return credential_watch_save(sandbox, &self->plan, err) && conn_cache_save(sandbox, cache, err);
}

static bool verify_or_uncache(struct up_state *self, struct err *err)
{
    if (verify_if_strict(self->sandbox, self->container, &self->plan, err))
        return true;
    conn_cache_delete(self->sandbox);
    return false;
}

static bool bring_up(struct up_state *self, struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || (!container_is_up(self->container) && !volumes_recover_import(sandbox, err)) ||
        !up_build_spec(self, err) || (self->container && !up_keep_or_discard(self, err)))
        return false;
    bool is_new = !self->container, was_up = container_is_up(self->container);
    if ((was_up ? up_resume(self, err) : up_start(self, err)) && set_up(self, cache, err) &&
        verify_or_uncache(self, err))
        return save_state(self, cache, err);
    if (self->started || !was_up)
        up_undo_start(self, is_new);
    return publish_explain(&self->spec.ports, err);
}

static bool bring_up_with_retry(struct up_state *self, struct conn_cache *cache, struct err *err)
{
    for (struct backoff backoff = {0}; !bring_up(self, cache, err);) {
        self->started = false;
        if (!backoff_retry(&backoff, err) || !inspect_instance(self, err))
            return false;
    }
    return true;
}

bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct conn_cache *cache,
                struct err *err)
{
    CLEANUP(up_state_free)
    struct up_state self = {
        .sandbox = sandbox, .options = options, .pin_lock = -1, .instance_lock = -1};
    if (!image_inputs_make(&sandbox->layout.settings, &self.inputs, err) ||
        !sandbox_require_local_engine(sandbox, err) || !sandbox_connect(sandbox, err) ||
        !identify(&self, err))
        return false;
    up_warn_identity(&self.identity);
    if (options->is_explicit || !container_is_up(self.container))
        up_warn_start(sandbox, &self.identity, &self.plan);
    run_lock_finish_lost(&sandbox->layout);
    if (!bring_up_with_retry(&self, cache, err))
        return false;
    if (options->published)
        *options->published = publish_recorded(self.container);
    return true;
}
