#include "sandbox/ascent.h"

#include "audit/watch.h"
#include "base/fd.h"
#include "base/log.h"
#include "config/strict.h"
#include "container/container.h"
#include "container/publish.h"
#include "egress/container.h"
#include "egress/record.h"
#include "mounts/coverage.h"
#include "mounts/credential_watch.h"
#include "sandbox/discard.h"
#include "sandbox/warm.h"

#include <stdio.h>

void ascent_free(struct ascent *self)
{
    fd_close(&self->pin_lock);
    fd_close(&self->instance_lock);
    recipe_free(&self->recipe);
    identity_free(&self->identity);
    mount_plan_free(&self->plan);
    json_release(&self->container);
    json_release(&self->image);
}

static bool choose_ports(struct ascent *self, struct err *err)
{
    struct ports *ports = &self->blueprint.ports;
    json_t *kept = self->options->recreate ? NULL : self->container;
    json_t *holder = container_is_up(self->container) ? self->container : NULL;
    return publish_choose(self->sandbox, self->options->ports, kept, ports, err) &&
           (container_is_up(kept) || publish_check_free(self->sandbox, ports, holder, err));
}

bool ascent_draw_blueprint(struct ascent *self, struct err *err)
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
    /* A copy, since the container may be replaced. */
    (void)snprintf(self->image_id, sizeof self->image_id, "%s",
                   is_current ? json_text_at(self->container, "Image")
                              : json_text_at(self->image, "Id"));
    blueprint->image_id = self->image_id;
    const char *transport = sandbox_setting(sandbox, SET_TRANSPORT);
    bool has_socket = str_eq(transport, "socket") ||
                      (str_eq(transport, "auto") && blueprint->traits.shares_kernel);
    self->channel = warm_key(sandbox);
    blueprint->channel = has_socket ? self->channel.text : "";
    return true;
}

bool ascent_discard(struct ascent *self, struct err *err)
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

bool ascent_settle_existing(struct ascent *self, struct err *err)
{
    OWNED_STRS struct strs changed = {0};
    watch_notice(self->sandbox, self->container);
    blueprint_drift(&self->blueprint, self->container, &changed);
    struct coverage coverage = coverage_of(self->container, &self->plan);
    bool is_up = container_is_up(self->container);
    self->has_drifted = changed.count != 0;
    bool is_outdated =
        is_up ? coverage.has_stale && !coverage_is_our_start(self->channel.text, self->container)
              : self->has_drifted || coverage.has_stale || coverage.has_missing;
    if (self->options->recreate || is_outdated)
        return ascent_discard(self, err);
    if (changed.count) {
        OWNED char *names = strs_join(&changed, ", ");
        log_warning("%s changed, and the running sandbox does not have that; "
                    "`sandbox up --recreate` applies it%s",
                    names, self->options->ports ? ", given the same -p" : "");
    }
    if (!json_is_true(json_at(self->container, "State.Paused")))
        return true;
    return credential_watch_allow_unpause(self->sandbox, &self->plan, err) &&
           container_act(&self->sandbox->engine, self->sandbox->names.container, "unpause", err);
}

static bool is_gated(const struct ascent *self)
{
    return sandbox_network(self->sandbox) == NETWORK_ALLOWLIST;
}

bool ascent_start(struct ascent *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    bool is_new = !self->container;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_JOB struct job baseline = JOB_NONE;
    /* The last container may have been removed behind our back, and left its records and gate.
     * In strict mode, no warm command may come before `verify`. */
    if (is_new || strict_is_on(&sandbox->layout.settings))
        warm_forget(sandbox);
    if ((is_new && gate_record_exists(sandbox) && !gate_discard(sandbox, err)) ||
        !gate_begin(&self->blueprint, self->container, &gate, err) ||
        !mount_plan_prepare(&sandbox->layout, &self->plan, err) ||
        !watch_begin(sandbox, &self->plan.mounts, &baseline, err))
        return false;
    if (is_new && !container_make(&self->blueprint, err))
        return false;
    /* A stopped container may run what was left in it as soon as it starts. */
    if (!is_new && (!job_finish(&baseline, NULL, err) ||
                    !channel_folder_make(route_to(&sandbox->engine, self->container).channel, err)))
        return false;
    self->started = true;
    return container_start(&sandbox->engine, sandbox->names.container, err) &&
           sandbox_inspect(sandbox, &self->container, err) &&
           coverage_note_start(self->channel.text, self->container, &self->plan, err) &&
           job_finish(&baseline, NULL, err) && job_finish(&gate, NULL, err);
}

bool ascent_resume(struct ascent *self, struct err *err)
{
    return mount_plan_refresh(&self->sandbox->layout, &self->plan, err) &&
           (!is_gated(self) || gate_provide(&self->blueprint, self->container, err));
}

void ascent_undo_start(const struct ascent *self, bool is_new)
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
