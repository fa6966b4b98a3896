#include "egress/container.h"

#include "container/container.h"
#include "container/publish.h"
#include "egress/record.h"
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

struct route gate_route(const struct sandbox *sandbox, const struct route *to_sandbox)
{
    struct route route = *to_sandbox;
    OWNED char *channel = channel_beside(to_sandbox->channel);
    (void)snprintf(route.container_id, sizeof route.container_id, "%s", sandbox->names.gate);
    (void)snprintf(route.channel, sizeof route.channel, "%s", channel);
    return route;
}

static json_t *make_labels(const struct sandbox *sandbox)
{
    json_t *labels = blueprint_labels(sandbox);
    json_object_set_new(labels, LABEL_ROLE, json_string(ROLE_GATE));
    return labels;
}

static json_t *make_host_config(const struct blueprint *blueprint, json_t *container,
                                const char *channel)
{
    OWNED_STRS struct strs hosts = {0};
    blueprint_hosts(blueprint->sandbox, container, &hosts);
    json_t *mounts = json_pack("[{s:s,s:s,s:s}]", "Type", "volume", "Source",
                               blueprint->sandbox->names.gate, "Target", PLACE_GATE_VOLUME);
    if (*channel) {
        OWNED char *folder = channel_folder(channel);
        json_array_append_new(mounts, json_pack("{s:s,s:o,s:s}", "Type", "bind", "Source",
                                                json_text(folder), "Target", PLACE_CHANNEL));
    }
    json_t *host = json_pack(
        "{s:b,s:b,s:[s],s:[s],s:i,s:o,s:o,s:{s:s}}", "Init", false, "ReadonlyRootfs", true,
        "CapDrop", "ALL", "SecurityOpt", "no-new-privileges", "PidsLimit", GATE_PIDS, "ExtraHosts",
        json_from_strs(&hosts), "Mounts", mounts, "Tmpfs", PLACE_PRIVATE, "mode=1777,size=64k");
    blueprint_suit_engine(blueprint, host);
    return host;
}

static bool make(const struct blueprint *blueprint, json_t *container, struct err *err)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    struct route route = route_to(&sandbox->engine, container);
    OWNED char *channel = channel_beside(container ? route.channel : blueprint->channel);
    json_t *labels = make_labels(sandbox);
    json_object_set_new(labels, LABEL_CHANNEL, json_string(channel));
    OWNED_JSON json_t *spec = json_pack(
        "{s:s,s:s,s:o,s:s,s:[s],s:[],s:o,s:o}", "Image",
        container ? route.image_id : blueprint->image_id, "Hostname", "gate", "User",
        blueprint_user(blueprint), "WorkingDir", "/", "Entrypoint", PLACE_GATE_PROGRAM, "Cmd",
        "Labels", labels, "HostConfig", make_host_config(blueprint, container, channel));
    struct ports ports = container ? publish_recorded(container) : blueprint->ports;
    publish_configure(&ports, true, spec);
    return channel_folder_make(channel, err) &&
           container_create(&sandbox->engine, sandbox->names.gate, spec, err);
}

static bool remove_container(const struct sandbox *sandbox, json_t *gate, struct err *err)
{
    if (!object_remove(&sandbox->engine, CONTAINER, json_text_at(gate, "Id"), err))
        return false;
    channel_folder_remove(route_to(&sandbox->engine, gate).channel);
    return true;
}

bool gate_provide(const struct blueprint *blueprint, json_t *container, struct err *err)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    const char *name = sandbox->names.gate;
    OWNED_JSON json_t *gate = NULL;
    if (!object_inspect(&sandbox->engine, CONTAINER, name, &gate, err))
        return false;
    if (container && container_is_up(gate))
        return !json_is_true(json_at(gate, "State.Paused")) ||
               container_act(&sandbox->engine, name, "unpause", err);
    return (!gate || remove_container(sandbox, gate, err)) && make(blueprint, container, err) &&
           container_start(&sandbox->engine, name, err);
}

struct gate_order {
    const struct blueprint *blueprint;
    json_t *container;
};

static bool provide(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct gate_order *order = context;
    return gate_provide(order->blueprint, order->container, err);
}

bool gate_ensure_volume(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *labels = make_labels(sandbox);
    return sandbox_network(sandbox) != NETWORK_ALLOWLIST ||
           volume_ensure(&sandbox->engine, sandbox->names.gate, labels, NULL, err);
}

bool gate_begin(const struct blueprint *blueprint, json_t *container, struct job *job,
                struct err *err)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    if (sandbox_network(sandbox) != NETWORK_ALLOWLIST)
        return true;
    return gate_ensure_volume(sandbox, err) &&
           job_start(job, JOB_ATTACHED, provide, &(struct gate_order){blueprint, container}, err);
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

bool gate_discard(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *volume = NULL;
    if (!gate_stop(sandbox, err) || !find(sandbox, VOLUME, &volume, err) ||
        (volume && !object_remove(&sandbox->engine, VOLUME, sandbox->names.gate, err)))
        return false;
    gate_record_forget(sandbox);
    return true;
}
