/* Which ports a sandbox publishes on the host's loopback. */
#pragma once

#include "instance/sandbox.h"
#include "policy/ports.h"

/* On the container: SANDBOX_PORTS, whatever -p said. */
#define LABEL_PORTS_SETTING "sandbox.ports-setting"

/* Those of -p, unless `flags` is NULL. Else those of `kept`, a container that may be NULL, for as
 * long as SANDBOX_PORTS stays as it was; else that setting's. */
bool publish_choose(const struct sandbox *sandbox, const char *flags, json_t *kept,
                    struct ports *ports, struct err *err);
struct ports publish_recorded(json_t *container);

/* Before anything is stopped or started. What `container` holds itself does not count as taken. */
bool publish_check_free(const struct sandbox *sandbox, const struct ports *ports, json_t *container,
                        struct err *err);
/* If the engine failed for a taken port, says so in our words. Always false. */
bool publish_explain(const struct ports *ports, struct err *err);

/* Adds to a container's configuration. Only one with a network `has_listeners`. */
void publish_configure(const struct ports *ports, bool has_listeners, json_t *config);
