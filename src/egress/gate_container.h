/* The gate's container, and the volume that it shares with the sandbox. */
#pragma once

#include "container/spec.h"

/* Returns when a gate is running. container is the sandbox's, or NULL if that is yet to be made. */
bool gate_ensure(const struct container_spec *spec, json_t *container, struct err *err);
/* Before the sandbox's container is made, which mounts it. */
bool gate_ensure_volume(const struct sandbox *sandbox, struct err *err);
/* Makes the volume, then provides the gate in a job. It does nothing for a sandbox with no gate. */
bool gate_ensure_async(const struct container_spec *spec, json_t *container, struct job *job,
                       struct err *err);

/* The container alone, and with it the credentials. */
bool gate_stop(const struct sandbox *sandbox, struct err *err);
/* The volume and the record too, once the sandbox's container is gone. */
bool gate_remove(const struct sandbox *sandbox, struct err *err);

struct sandbox_address gate_address(const struct sandbox *sandbox,
                                    const struct sandbox_address *to_sandbox);
