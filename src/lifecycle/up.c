#include "lifecycle/up.h"

#include "base/fd.h"
#include "base/log.h"
#include "host/aside.h"
#include "host/patience.h"
#include "lifecycle/announce.h"
#include "lifecycle/container.h"
#include "lifecycle/coverage.h"
#include "lifecycle/enrol.h"
#include "lifecycle/gate/container.h"
#include "lifecycle/image.h"
#include "lifecycle/posture.h"
#include "lifecycle/provision.h"
#include "lifecycle/publish.h"
#include "lifecycle/reach.h"
#include "lifecycle/scratch/up.h"
#include "lifecycle/verify.h"
#include "lifecycle/volumes/pending.h"
#include "lifecycle/watch.h"
#include "workspace/live.h"
#include "workspace/strict.h"

struct ascent {
    struct sandbox *sandbox;
    const struct up_options *options;
    int pin_lock, instance_lock;
    struct recipe recipe;
    struct identity identity;
    struct mount_plan plan;
    struct blueprint blueprint;
    struct state_key channel;
    json_t *container, *image;
    bool started;
    bool has_drifted; /* from the settings */
};

static void ascent_free(struct ascent *self)
{
    fd_close(&self->pin_lock);
    fd_close(&self->instance_lock);
    recipe_free(&self->recipe);
    identity_free(&self->identity);
    mount_plan_free(&self->plan);
    json_release(&self->container);
    json_release(&self->image);
}

static bool look_at_instance(struct ascent *self, struct err *err)
{
    return sandbox_inspect(self->sandbox, &self->container, err) &&
           (!container_is_up(self->container) || self->options->recreate ||
            posture_settle(self->sandbox, self->container, err));
}

static bool take_instance(struct ascent *self, struct err *err)
{
    if (!sandbox_name(self->sandbox, &self->identity.verdict.account, err))
        return false;
    self->instance_lock = sandbox_lock(self->sandbox, err);
    return self->instance_lock >= 0 && look_at_instance(self, err);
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

static bool choose_ports(struct ascent *self, struct err *err)
{
    struct ports *ports = &self->blueprint.ports;
    json_t *kept = self->options->recreate ? NULL : self->container;
    return publish_choose(self->sandbox, self->options->ports, kept, ports, err) &&
           (container_is_up(kept) ||
            publish_check_free(self->sandbox, ports, self->container, err));
}

static bool draw_blueprint(struct ascent *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    struct blueprint *blueprint = &self->blueprint;
    *blueprint = (struct blueprint){.sandbox = sandbox, .plan = &self->plan};
    /* A command does not wait for a build that it could not use. */
    bool keeps_image = container_is_up(self->container) && !self->options->asked_for;
    if (!choose_ports(self, err) || !engine_traits(&sandbox->engine, &blueprint->traits, err) ||
        (!keeps_image &&
         !image_provide(sandbox, &self->recipe, IMAGE_IF_NEEDED, &self->image, err)))
        return false;
    bool is_current = keeps_image && recipe_matches(&self->recipe, self->container);
    blueprint->image_id =
        is_current ? json_text_at(self->container, "Image") : json_text_at(self->image, "Id");
    const char *transport = sandbox_setting(sandbox, SET_TRANSPORT);
    bool has_socket = str_eq(transport, "socket") ||
                      (str_eq(transport, "auto") && blueprint->traits.shares_kernel);
    self->channel = warm_key(sandbox);
    blueprint->channel = has_socket ? self->channel.text : "";
    return true;
}

static bool discard(struct ascent *self, struct err *err)
{
    struct farewell farewell = {0};
    if (!container_discard(self->sandbox, self->container, &farewell, err))
        return false;
    OWNED char *saved = farewell_text(self->sandbox, &farewell);
    log_note("removed the old %s%s%s", self->sandbox->names.container, farewell.heard ? "; " : "",
             farewell.heard ? saved : "");
    json_release(&self->container);
    return true;
}

/* A stopped container is started again if it can be, since it holds what apt installed. */
static bool settle_existing(struct ascent *self, struct err *err)
{
    OWNED_STRS struct strs changed = {0};
    watch_notice(self->sandbox, self->container);
    blueprint_drift(&self->blueprint, self->container, &changed);
    struct coverage coverage = coverage_of(self->container, &self->plan);
    bool is_up = container_is_up(self->container);
    self->has_drifted = changed.count != 0;
    bool is_outdated =
        is_up ? coverage.has_stale && !coverage_is_our_start(self->channel.text, self->container)
              : self->has_drifted || coverage.has_stale || coverage.missing;
    if (self->options->recreate || is_outdated)
        return discard(self, err);
    if (coverage.missing && !coverage.lacks_vital && !changed.count && self->options->asked_for)
        log_note("%s%s came after the sandbox started; until `sandbox up --recreate` protects it, "
                 "`sandbox audit` watches it",
                 coverage.first_missing, coverage.missing > 1 ? ", with more," : "");
    if (changed.count) {
        OWNED char *names = strs_join(&changed, ", ");
        log_warning("%s changed, and the running sandbox does not have that; "
                    "`sandbox up --recreate` applies it%s",
                    names, self->options->ports ? ", given the same -p" : "");
    }
    return !json_is_true(json_at(self->container, "State.Paused")) ||
           container_act(&self->sandbox->engine, self->sandbox->names.container, "unpause", err);
}

static bool is_gated(const struct ascent *self)
{
    return sandbox_network(self->sandbox) == NETWORK_ALLOWLIST;
}

static bool provide_gate(void *context, struct err *err)
{
    const struct ascent *self = context;
    return gate_provide(&self->blueprint, self->container, err);
}

/* The gate starts meanwhile. */
static bool start(struct ascent *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    bool is_new = !self->container;
    OWNED_ASIDE struct aside gate = {0};
    if (strict_is_on(&sandbox->layout.settings)) /* no warm command may come before `verify` */
        warm_forget(sandbox);
    if ((is_gated(self) &&
         (!gate_volume_provide(sandbox, err) || !aside_start(&gate, provide_gate, self, err))) ||
        !mount_plan_prepare(&sandbox->layout, &self->plan, err) ||
        !watch_before_start(sandbox, err) ||
        (is_new ? !container_make(&self->blueprint, err)
                : !channel_folder_make(route_to(&sandbox->engine, self->container).channel, err)))
        return false;
    self->started = true;
    return container_start(&sandbox->engine, sandbox->names.container, err) &&
           sandbox_inspect(sandbox, &self->container, err) &&
           coverage_note_start(self->channel.text, self->container, err) &&
           aside_finish(&gate, err);
}

enum scrutiny {
    ALL_MOUNTS,
    VITAL_WALLS
};

/* A vital wall is checked even if the container never had it. */
static bool provision(struct ascent *self, const struct warm *warm, enum scrutiny scrutiny,
                      struct provision *result, struct err *err)
{
    OWNED_PLAN struct mount_plan checked = {0};
    for (size_t i = 0; i < self->plan.mounts.count; i++) {
        const struct mount *mount = &self->plan.mounts.items[i];
        if ((wall_of(mount) && wall_of(mount)->vital) ||
            (scrutiny == ALL_MOUNTS && coverage_has(self->container, mount)))
            mounts_put(&checked.mounts, *mount);
    }
    for (size_t i = 0; i < self->plan.outside_worktrees.count; i++)
        strs_add(&checked.outside_worktrees, self->plan.outside_worktrees.items[i]);
    struct blueprint blueprint = self->blueprint;
    blueprint.plan = &checked;
    *result = (struct provision){.blueprint = &blueprint,
                                 .container = self->container,
                                 .identity = &self->identity,
                                 .env = &self->options->env,
                                 .warm = warm,
                                 .just_started = self->started};
    bool ok = provision_run(result, err);
    result->blueprint = NULL;
    return ok;
}

static void aim(const struct ascent *self, struct warm *warm)
{
    *warm = (struct warm){.route = route_to(&self->sandbox->engine, self->container),
                          .settings = warm_settings(self->sandbox)};
    if (self->identity.token.secret)
        warm->token = secret_digest(self->identity.token.secret);
}

/* A file that the host replaces slips out from under its mount. A restart mounts it again and keeps
 * what is installed; a new container is for when that cannot do. Neither may end somebody's work.
 */
static bool repair(struct ascent *self, struct warm *warm, bool idle, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    struct coverage coverage = coverage_of(self->container, &self->plan);
    struct provision result;
    bool may_stop = idle && !self->has_drifted;
    if (may_stop && !coverage.has_stale && !coverage.lacks_vital) {
        log_note("restarting the idle %s: something that it protects was replaced on the host",
                 sandbox->names.container);
        return container_stop(sandbox, self->container, &(struct farewell){0}, err) &&
               start(self, err) && provision(self, warm, ALL_MOUNTS, &result, err);
    }
    if (provision(self, warm, VITAL_WALLS, &result, err)) {
        log_warning("a protected file was replaced on the host, and is writable inside; "
                    "`sandbox verify` names it, and `sandbox up --recreate` repairs it");
        return true;
    }
    if (!may_stop || !result.mount_broken)
        return false;
    log_note("replacing the idle %s: it lacks a mount for something that must be protected",
             sandbox->names.container);
    if (!discard(self, err) || !start(self, err))
        return false;
    aim(self, warm);
    return provision(self, warm, ALL_MOUNTS, &result, err);
}

static bool set_up(struct ascent *self, struct warm *warm, struct err *err)
{
    struct provision result;
    aim(self, warm);
    if (!provision(self, warm, ALL_MOUNTS, &result, err))
        return !self->started && result.mount_broken && repair(self, warm, result.idle, err);
    /* Across a virtual machine, PID 1 cannot tell a hidden file from one that is only read-only. */
    if (self->blueprint.traits.shares_kernel ||
        !coverage_of(self->container, &self->plan).lacks_vital)
        return true;
    err_refuse(err, "to use %s as it is: it lacks a mount for something that must be protected",
               self->sandbox->names.container);
    return err_cure(err, "Run `sandbox up --recreate`.");
}

static bool prove_if_strict(struct ascent *self, struct err *err)
{
    if (!strict_is_on(&self->sandbox->layout.settings) ||
        verify_or_refuse(self->sandbox, self->container, &self->plan, err))
        return true;
    warm_forget(self->sandbox);
    return false;
}

/* Nothing is left running half set up. */
static void undo_start(const struct ascent *self, bool is_new)
{
    const struct sandbox *sandbox = self->sandbox;
    struct err ignored;
    if (self->started && is_new)
        (void)object_remove(&sandbox->engine, CONTAINER, sandbox->names.container, &ignored);
    else if (self->started)
        (void)container_act(&sandbox->engine, sandbox->names.container, "stop?t=1", &ignored);
    if (is_gated(self))
        (void)(is_new ? gate_discard(sandbox, &ignored) : gate_stop(sandbox, &ignored));
}

static bool bring_up(struct ascent *self, struct warm *warm, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 || (!container_is_up(self->container) && !pending_recover(sandbox, err)) ||
        !draw_blueprint(self, err) || (self->container && !settle_existing(self, err)))
        return false;
    bool is_new = !self->container, was_up = container_is_up(self->container);
    if ((was_up ? !is_gated(self) || provide_gate(self, err) : start(self, err)) &&
        set_up(self, warm, err) && prove_if_strict(self, err))
        return warm_remember(sandbox, warm, err);
    if (self->started || !was_up)
        undo_start(self, is_new);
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

static bool scratch_up_patiently(struct sandbox *sandbox, struct warm *warm, struct err *err)
{
    for (struct patience patience = {0}; !scratch_up(sandbox, warm, err);)
        if (!patience_again(&patience, err))
            return false;
    return true;
}

bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct warm *warm,
                struct err *err)
{
    if (sandbox->names.scratch)
        return scratch_up_patiently(sandbox, warm, err);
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
