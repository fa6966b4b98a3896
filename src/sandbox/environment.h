/* A sandbox's environment: its repository's devcontainer and its services. It is worked out for a
 * new container, and then kept for as long as that runs. */
#pragma once

#include "sandbox/up.h"

/* Gives the sandbox a new one, or none if it needs none. It may pull and build. */
bool environment_make(struct sandbox *sandbox, enum image_policy policy, struct err *err);
/* For a workspace's sandbox whose container is known. */
bool environment_choose(struct up *up, struct err *err);
/* After the set-up: the services, the variables, and the lifecycle commands that are due. */
bool environment_start(struct up *up, const struct conn_cache *cache, struct err *err);

/* lifecycle.c. progress is {stage, command}: how far this container has come. */
struct lifecycle {
    const struct up *up;
    const struct conn_cache *cache;
    json_t *progress;
    bool is_new_start;
};
bool lifecycle_run(const struct lifecycle *self, struct err *err);
bool lifecycle_save(const struct lifecycle *self, struct err *err);
