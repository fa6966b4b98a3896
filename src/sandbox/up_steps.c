#include "sandbox/up_steps.h"

#include "audit/audit.h"
#include "base/fd.h"
#include "base/log.h"
#include "config/strict.h"
#include "container/publish.h"
#include "egress/gate_container.h"
#include "egress/gate_state.h"
#include "sandbox/discard.h"

#include <stdio.h>

void up_state_free(struct up_state *self)
{
    fd_close(&self->pin_lock);
    fd_close(&self->instance_lock);
    image_inputs_free(&self->inputs);
    identity_free(&self->identity);
    mount_plan_free(&self->plan);
    json_release(&self->container);
    json_release(&self->image);
}

static bool choose_ports(struct up_state *self, struct err *err)
{
    struct ports *ports = &self->spec.ports;
    json_t *kept = self->options->recreate ? NULL : self->container;
    json_t *holder = container_is_up(self->container) ? self->container : NULL;
    return publish_choose(self->sandbox, self->options->ports, kept, ports, err) &&
           (container_is_up(kept) || publish_check_free(self->sandbox, ports, holder, err));
}

bool up_build_spec(struct up_state *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    struct container_spec *spec = &self->spec;
    *spec = (struct container_spec){.sandbox = sandbox, .plan = &self->plan};
    /* A command does not wait for a build that it could not use. */
    bool keeps_image = container_is_up(self->container) && !self->options->is_explicit;
    if (!choose_ports(self, err) || !engine_traits(&sandbox->engine, &spec->traits, err) ||
        (!keeps_image && !image_ensure(sandbox, &self->inputs, IMAGE_IF_NEEDED, &self->image, err)))
        return false;
    bool is_current = keeps_image && image_inputs_matches(&self->inputs, self->container);
    /* A copy, since the container may be replaced. */
    (void)snprintf(self->image_id, sizeof self->image_id, "%s",
                   is_current ? json_text_at(self->container, "Image")
                              : json_text_at(self->image, "Id"));
    spec->image_id = self->image_id;
    const char *transport = sandbox_setting(sandbox, SET_TRANSPORT);
    bool has_socket =
        str_eq(transport, "socket") || (str_eq(transport, "auto") && spec->traits.shares_kernel);
    self->channel = sandbox_key(sandbox);
    spec->channel = has_socket ? self->channel.text : "";
    return true;
}

bool up_discard(struct up_state *self, struct err *err)
{
    struct save_result save_result = {0};
    if (!sandbox_discard(self->sandbox, self->container, &save_result, err))
        return false;
    OWNED char *saved = save_result_text(self->sandbox, &save_result);
    log_note("removed the old %s%s%s", self->sandbox->names.container,
             save_result.received ? "; " : "", save_result.received ? saved : "");
    json_release(&self->container);
    return true;
}

bool up_keep_or_discard(struct up_state *self, struct err *err)
{
    OWNED_STRS struct strs changed = {0};
    audit_note_container(self->sandbox, self->container);
    container_spec_drift(&self->spec, self->container, &changed);
    struct mount_diff diff = mount_diff_of(self->container, &self->plan);
    bool is_up = container_is_up(self->container);
    self->has_drifted = changed.count != 0;
    bool is_outdated =
        is_up ? diff.has_stale && !mount_diff_is_our_start(self->channel.text, self->container)
              : self->has_drifted || diff.has_stale || diff.has_missing;
    if (self->options->recreate || is_outdated)
        return up_discard(self, err);
    if (changed.count) {
        OWNED char *names = strs_join(&changed, ", ");
        log_warning("%s changed, and the running sandbox does not have that; "
                    "`sandbox up --recreate` applies it%s",
                    names, self->options->ports ? ", given the same -p" : "");
    }
    if (!json_is_true(json_at(self->container, "State.Paused")))
        return true;
    return credential_watch_allow_unpause(self->sandbox, &self->plan, err) &&
           container_action(&self->sandbox->engine, self->sandbox->names.container, "unpause", err);
}

static bool is_gated(const struct up_state *self)
{
    return sandbox_network(self->sandbox) == NETWORK_ALLOWLIST;
}

bool up_start(struct up_state *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    bool is_new = !self->container;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_JOB struct job baseline = JOB_NONE;
    /* The last container may have been removed behind our back, and left its records and gate.
     * In strict mode, no warm command may come before `verify`. */
    if (is_new || strict_is_on(&sandbox->layout.settings))
        conn_cache_delete(sandbox);
    if ((is_new && gate_state_exists(sandbox) && !gate_remove(sandbox, err)) ||
        !gate_ensure_async(&self->spec, self->container, &gate, err) ||
        !mount_plan_prepare(&sandbox->layout, &self->plan, err) ||
        !audit_begin_async(sandbox, &self->plan.mounts, &baseline, err))
        return false;
    if (is_new && !container_create_from_spec(&self->spec, err))
        return false;
    /* A stopped container may run what was left in it as soon as it starts. */
    if (!is_new &&
        (!job_finish(&baseline, NULL, err) ||
         !channel_folder_make(channel_address_of(&sandbox->engine, self->container).channel, err)))
        return false;
    self->started = true;
    return container_start(&sandbox->engine, sandbox->names.container, err) &&
           sandbox_inspect(sandbox, &self->container, err) &&
           mount_diff_save_start(self->channel.text, self->container, &self->plan, err) &&
           job_finish(&baseline, NULL, err) && job_finish(&gate, NULL, err);
}

bool up_resume(struct up_state *self, struct err *err)
{
    return mount_plan_refresh(&self->sandbox->layout, &self->plan, err) &&
           (!is_gated(self) || gate_ensure(&self->spec, self->container, err));
}

void up_undo_start(const struct up_state *self, bool is_new)
{
    const struct sandbox *sandbox = self->sandbox;
    struct err ignored;
    if (self->started && is_new)
        (void)object_remove(&sandbox->engine, CONTAINER, sandbox->names.container, &ignored);
    else if (self->started)
        (void)container_action(&sandbox->engine, sandbox->names.container, "stop?t=1", &ignored);
    if (is_gated(self))
        (void)(is_new ? gate_remove(sandbox, &ignored) : gate_stop(sandbox, &ignored));
}
