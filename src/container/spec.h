/* The container that the settings ask for, and how an existing one differs from it. */
#pragma once

#include "instance/sandbox.h"
#include "mounts/mounts.h"
#include "policy/ports.h"

struct container_spec {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    struct engine_traits traits;
    const char *image_id;
    const char *channel;     /* the name of the socket's folder; "" for none */
    struct strs own_folders; /* mount targets that PID 1 gives to the user */
    json_t *volumes; /* optional: {name: target}, which exist, and keep the image's owners */
    struct ports ports;
};

json_t *container_spec_labels(const struct sandbox *sandbox);
json_t *container_spec_to_json(const struct container_spec *spec);

/* Adds the names of the settings that only a new container can apply. */
void container_spec_drift(const struct container_spec *spec, json_t *container,
                          struct strs *changed);

/* What a setting was when the container was made. */
char *container_recorded_setting(json_t *container, enum setting which);

/* What the gate's container has in common with the sandbox's, which may be NULL. */
json_t *container_spec_user(const struct container_spec *spec);
void container_spec_hosts(const struct sandbox *sandbox, json_t *container, struct strs *hosts);
void container_spec_adapt_to_engine(const struct container_spec *spec, json_t *host_config);
