/* The container that the settings ask for, and how an existing one differs from it. */
#pragma once

#include "instance/sandbox.h"
#include "mounts/mount_plan.h"
#include "policy/ports.h"

struct blueprint {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    struct engine_traits traits;
    const char *image_id;
    const char *channel;     /* the name of the socket's folder; "" for none */
    struct strs own_folders; /* mount targets that PID 1 gives to the user */
    json_t *volumes; /* optional: {name: target}, which exist, and keep the image's owners */
    struct ports ports;
};

json_t *blueprint_labels(const struct sandbox *sandbox);
json_t *blueprint_spec(const struct blueprint *blueprint);

/* Adds the names of the settings that only a new container can apply. */
void blueprint_drift(const struct blueprint *blueprint, json_t *container, struct strs *changed);

/* What a setting was when the container was made. */
char *blueprint_recorded(json_t *container, enum setting which);

/* What the gate's container has in common with the sandbox's, which may be NULL. */
json_t *blueprint_user(const struct blueprint *blueprint);
void blueprint_hosts(const struct sandbox *sandbox, json_t *container, struct strs *hosts);
void blueprint_suit_engine(const struct blueprint *blueprint, json_t *host_config);
