#include "egress/gate_container.h"

#include "container/container.h"
#include "container/publish.h"
#include "egress/gate_state.h"
#include "image/image.h"
#include "protocol/gate.h"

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

static json_t *make_labels(const struct sandbox *sandbox)
{
    json_t *labels = container_spec_labels(sandbox);
    json_object_set_new(labels, LABEL_ROLE, json_string(ROLE_GATE));
    return labels;
}

static json_t *make_host_config(const struct container_spec *spec, json_t *container,
                                const char *channel)
{
    OWNED_STRS struct strs hosts = {0};
    container_spec_hosts(spec->sandbox, container, &hosts);
    json_t *mounts = json_pack("[{s:s,s:s,s:s}]", "Type", "volume", "Source",
                               spec->sandbox->names.gate, "Target", PATH_GATE_VOLUME);
    if (*channel) {
        OWNED char *folder = channel_folder(channel);
        json_array_append_new(mounts, json_pack("{s:s,s:o,s:s}", "Type", "bind", "Source",
                                                json_text(folder), "Target", PATH_CHANNEL));
    }
    json_t *host = json_pack(
        "{s:b,s:b,s:[s],s:[s],s:i,s:o,s:o,s:{s:s}}", "Init", false, "ReadonlyRootfs", true,
        "CapDrop", "ALL", "SecurityOpt", "no-new-privileges", "PidsLimit", GATE_PIDS, "ExtraHosts",
        json_from_strs(&hosts), "Mounts", mounts, "Tmpfs", PATH_PRIVATE, "mode=1777,size=64k");
    container_spec_adapt_to_engine(spec, host);
    return host;
}

static bool make_from_image(const struct container_spec *spec, json_t *container,
                            const char *image_id, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    OWNED char *channel = channel_beside(container ? address.channel : spec->channel);
    json_t *labels = make_labels(sandbox);
    json_object_set_new(labels, LABEL_CHANNEL, json_string(channel));
    OWNED_JSON json_t *config =
        json_pack("{s:s,s:s,s:o,s:s,s:o,s:o}", "Image", image_id, "Hostname", "gate", "User",
                  container_spec_user(spec), "WorkingDir", "/", "Labels", labels, "HostConfig",
                  make_host_config(spec, container, channel));
    struct ports ports = container ? publish_recorded(container) : spec->ports;
    publish_configure(&ports, true, config);
    return channel_folder_make(channel, err) &&
           container_create(&sandbox->engine, sandbox->names.gate, config, err);
}

static bool make(const struct container_spec *spec, json_t *container, struct err *err)
{
    OWNED_JSON json_t *image = NULL;
    for (int attempt = 1;; attempt++) {
        if (!image_ensure_gate(spec->sandbox, IMAGE_IF_NEEDED, &image, err))
            return false;
        if (make_from_image(spec, container, json_text_at(image, "Id"), err))
            return true;
        if (attempt == IMAGE_ATTEMPTS || !image_is_gone(&spec->sandbox->engine, image))
            return false;
    }
}

static bool remove_container(const struct sandbox *sandbox, json_t *gate, struct err *err)
{
    if (!object_remove(&sandbox->engine, CONTAINER, json_text_at(gate, "Id"), err))
        return false;
    struct sandbox_address address = channel_address_of(&sandbox->engine, gate);
    channel_folder_remove(address.channel);
    image_remove_if_untagged(&sandbox->engine, address.image_id);
    return true;
}

bool gate_ensure(const struct container_spec *spec, json_t *container, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    const char *name = sandbox->names.gate;
    OWNED_JSON json_t *gate = NULL;
    if (!object_inspect(&sandbox->engine, CONTAINER, name, &gate, err))
        return false;
    if (container && container_is_up(gate))
        return !json_is_true(json_at(gate, "State.Paused")) ||
               container_action(&sandbox->engine, name, "unpause", err);
    return (!gate || remove_container(sandbox, gate, err)) && make(spec, container, err) &&
           container_start(&sandbox->engine, name, err);
}

struct gate_job {
    const struct container_spec *spec;
    json_t *container;
};

static bool ensure(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct gate_job *order = context;
    return gate_ensure(order->spec, order->container, err);
}

bool gate_ensure_volume(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *labels = make_labels(sandbox);
    return sandbox_network(sandbox) != NETWORK_ALLOWLIST ||
           volume_ensure(&sandbox->engine, sandbox->names.gate, labels, NULL, err);
}

bool gate_ensure_async(const struct container_spec *spec, json_t *container, struct job *job,
                       struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    if (sandbox_network(sandbox) != NETWORK_ALLOWLIST)
        return true;
    return gate_ensure_volume(sandbox, err) &&
           job_start(job, JOB_ATTACHED, ensure, &(struct gate_job){spec, container}, err);
}

/* What only has the gate's name is somebody else's, and no reason to fail. */
static bool find(const struct sandbox *sandbox, enum object_kind kind, json_t **object,
                 struct err *err)
{
    return object_inspect(&sandbox->engine, kind, sandbox->names.gate, object, err) ||
           err->kind == ERR_REFUSED;
}

bool gate_stop(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *gate = NULL;
    return find(sandbox, CONTAINER, &gate, err) && (!gate || remove_container(sandbox, gate, err));
}

bool gate_remove(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *volume = NULL;
    if (!gate_stop(sandbox, err) || !find(sandbox, VOLUME, &volume, err) ||
        (volume && !object_remove(&sandbox->engine, VOLUME, sandbox->names.gate, err)))
        return false;
    gate_state_delete(sandbox);
    return true;
}
