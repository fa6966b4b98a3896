/* Sets a running sandbox up: checks its mounts from inside, then sends the logins and the identity.
 */
#pragma once

#include "container/spec.h"
#include "identity/agents.h"
#include "identity/identity.h"
#include "sandbox/conn_cache.h"

struct sandbox_setup {
    const struct container_spec *spec;
    json_t *container;
    const struct identity *identity;
    const struct strs *env; /* from `up -e` */
    const struct conn_cache *cache;
    bool just_started; /* so every bind is checked, not only the walls */
    bool may_restart;  /* for a mount that is no wall, if nothing runs */

    /* Filled in when a mount is not as planned. No credential has then been sent. */
    const struct mount *lacking;
    bool idle; /* nothing runs in the sandbox */
};

bool sandbox_setup_run(struct sandbox_setup *setup, struct err *err);

/* Brings the agents' logins up to date, in at most one exchange. A sandbox that cannot be reached
 * is no failure: the record then stays as it was, and setting it up again sends everything. */
bool sandbox_setup_renew(struct agent_sync *agents, const struct conn_cache *cache,
                         struct err *err);
