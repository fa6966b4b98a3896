/* The gate's container, and the volume that it shares with the sandbox. */
#include "egress/egress.h"

#include "image/image.h"
#include "instance/mux.h"
#include "protocol/paths.h"

#include <stdio.h>

enum {
    GATE_PIDS = 256
};

/* Beside the sandbox's socket folder, and so out of its sight. */
static char *channel_beside(const char *channel)
{
    return *channel ? str_fmt("%s-gate", channel) : str_dup("");
}

struct sandbox_address gate_address(const struct sandbox *sandbox,
                                    const struct sandbox_address *to_sandbox)
{
    struct sandbox_address address = *to_sandbox;
    OWNED char *channel = channel_beside(to_sandbox->channel);
    (void)snprintf(address.container_id, sizeof address.container_id, "%s", sandbox->names.gate);
    (void)snprintf(address.channel, sizeof address.channel, "%s", channel);
    return address;
}

static void add_labels(const struct sandbox *sandbox, struct strs *labels)
{
    sandbox_labels(sandbox, labels);
    strs_assign(labels, LABEL_ROLE "=" ROLE_GATE);
}

/* It follows the sandbox's container if there is one, since the settings may have changed. */
static bool create(const struct sandbox_spec *spec, const struct container_info *container,
                   struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    OWNED_OBJECT struct object_info image = {0};
    if (!image_ensure_gate(sandbox, IMAGE_IF_NEEDED, &image, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, container);
    OWNED char *channel = channel_beside(container->state ? address.channel : spec->channel.text);
    OWNED char *folder = channel_folder(channel);
    OWNED_CONTAINER_SPEC struct container_spec gate = {.name = sandbox->names.gate,
                                                       .image = image.id,
                                                       .hostname = "gate",
                                                       .user = spec->user,
                                                       .workdir = "/",
                                                       .pids = GATE_PIDS,
                                                       .has_network = true,
                                                       .has_log = true,
                                                       .is_read_only = true};
    add_labels(sandbox, &gate.labels);
    strs_addf(&gate.labels, LABEL_CHANNEL "=%s", channel);
    container_hosts(sandbox, container, &gate.hosts);
    container_mounts_add(
        &gate.mounts, (struct container_mount){MOUNT_VOLUME, gate.name, PATH_GATE_VOLUME, false});
    container_mounts_add(&gate.mounts, (struct container_mount){MOUNT_TMPFS, "mode=1777,size=64k",
                                                                PATH_PRIVATE, false});
    if (*channel)
        container_mounts_add(&gate.mounts,
                             (struct container_mount){MOUNT_BIND, folder, PATH_CHANNEL, false});
    return channel_folder_make(channel, err) && container_create(&sandbox->engine, &gate, err);
}

static bool remove_container(const struct sandbox *sandbox, const struct container_info *gate,
                             struct err *err)
{
    if (!container_remove(&sandbox->engine, gate->id, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, gate);
    channel_folder_remove(address.channel);
    image_remove_if_untagged(&sandbox->engine, address.image_id);
    return true;
}

bool gate_ensure(const struct sandbox_spec *spec, const struct container_info *container,
                 struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    const char *name = sandbox->names.gate;
    OWNED_CONTAINER struct container_info gate = {0};
    if (sandbox->is_pod) /* its kubelet sees to that */
        return true;
    if (!container_inspect(&sandbox->engine, name, &gate, err))
        return false;
    if (container->state && container_is_up(&gate))
        return gate.state != CONTAINER_PAUSED || container_unpause(&sandbox->engine, name, err);
    return (!gate.state || remove_container(sandbox, &gate, err)) && create(spec, container, err) &&
           container_start_and_wait(&sandbox->engine, name, err);
}

struct gate_job {
    const struct sandbox_spec *spec;
    const struct container_info *container;
};

static bool ensure(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct gate_job *job = context;
    const struct sandbox *sandbox = job->spec->sandbox;
    struct sandbox_address to_sandbox = channel_address_of(sandbox, job->container);
    struct sandbox_address address = gate_address(sandbox, &to_sandbox);
    if (!gate_ensure(job->spec, job->container, err))
        return false;
    if (!*job->spec->channel.text) /* so that the shared connection is there for the set-up */
        fd_close(&(int){mux_connect(&address)});
    return true;
}

bool gate_ensure_volume(const struct sandbox *sandbox, struct err *err)
{
    OWNED_STRS struct strs labels = {0};
    add_labels(sandbox, &labels);
    return !sandbox_is_gated(sandbox) || sandbox->is_pod ||
           volume_ensure(&sandbox->engine, sandbox->names.gate, &labels, NULL, err);
}

bool gate_ensure_async(const struct sandbox_spec *spec, const struct container_info *container,
                       struct job *job, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    if (!sandbox_is_gated(sandbox))
        return true;
    return gate_ensure_volume(sandbox, err) &&
           job_start(job, JOB_ATTACHED, ensure, &(struct gate_job){spec, container}, err);
}

/* Skip a container or volume that has the gate's name but not our label. */
bool gate_stop(const struct sandbox *sandbox, struct err *err)
{
    OWNED_CONTAINER struct container_info gate = {0};
    if (sandbox->is_pod) /* it stops with PID 1 */
        return true;
    if (!container_inspect(&sandbox->engine, sandbox->names.gate, &gate, err))
        return err->kind == ERR_REFUSED;
    if (gate.state)
        gate_collect_last_refusals(sandbox, &gate);
    return !gate.state || remove_container(sandbox, &gate, err);
}

bool gate_remove(const struct sandbox *sandbox, struct err *err)
{
    const char *name = sandbox->names.gate;
    OWNED_OBJECT struct object_info volume = {0};
    if (!gate_stop(sandbox, err))
        return false;
    if (!sandbox->is_pod && !object_inspect(&sandbox->engine, VOLUME, name, &volume, err) &&
        err->kind != ERR_REFUSED)
        return false;
    if (*volume.id && !object_remove(&sandbox->engine, VOLUME, name, err))
        return false;
    gate_state_delete(sandbox);
    gate_forget_refusals(sandbox);
    return true;
}
