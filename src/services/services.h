/* Containers beside a sandbox, such as a database. Each joins the sandbox's network namespace, so
 * it is on localhost there and has no other way out. */
#pragma once

#include "instance/container.h"

#define ROLE_SERVICE "service"

/* Adds those of the settings to an environment, then gives each an image and its volumes. */
bool services_plan(struct sandbox *sandbox, json_t *environment, struct err *err);

/* These take the services of the sandbox's environment. */

/* Starts those that do not run beside this start of the container, and waits until they are ready.
 */
bool services_ensure(struct sandbox *sandbox, const struct container_info *container, bool restarts,
                     struct err *err);
bool services_restart(struct sandbox *sandbox, const struct container_info *container,
                      const char *name, struct err *err);
/* [{name, image, state, container}] */
json_t *services_list(const struct sandbox *sandbox, struct err *err);
bool services_read_log(const struct sandbox *sandbox, const char *name, int lines, struct buf *text,
                       struct err *err);

/* When their volumes are removed. */
void services_delete_state(const struct sandbox *sandbox);

/* These go by the engine's labels. */

bool services_stop(const struct sandbox *sandbox, struct err *err);    /* their data stays */
bool services_destroy(const struct sandbox *sandbox, struct err *err); /* of a scratch sandbox */
