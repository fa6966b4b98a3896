/* The gate's container, and the volume that it shares with the sandbox. */
#pragma once

#include "lifecycle/blueprint.h"
#include "lifecycle/channel.h"

/* Before either container is made or started. */
bool gate_volume_provide(const struct sandbox *sandbox, struct err *err);

/* Returns when a gate is running. container is the sandbox's, or NULL if that is yet to be made. */
bool gate_provide(const struct blueprint *blueprint, json_t *container, struct err *err);

/* The container alone, and with it the credentials. */
bool gate_stop(const struct sandbox *sandbox, struct err *err);
/* The volume and the record too, once the sandbox's container is gone. */
bool gate_discard(const struct sandbox *sandbox, struct err *err);

struct route gate_route(const struct sandbox *sandbox, const struct route *to_sandbox);
