/* Sets a running sandbox up: checks its mounts from inside, then sends the logins and the identity.
 */
#pragma once

#include "container/blueprint.h"
#include "identity/identity.h"
#include "identity/logins.h"
#include "sandbox/warm.h"

struct provision {
    const struct blueprint *blueprint;
    json_t *container;
    const struct identity *identity;
    const struct strs *env; /* from `up -e` */
    const struct warm *warm;
    bool just_started; /* so every bind is checked, not only the walls */
    bool may_restart;  /* for a mount that is no wall, if nothing runs */

    /* Filled in when a mount is not as planned. No credential has then been sent. */
    const struct mount *lacking;
    bool idle; /* nothing runs in the sandbox */
};

bool provision_run(struct provision *provision, struct err *err);

/* Brings the agents' logins up to date, in at most one exchange. A sandbox that cannot be reached
 * is no failure: the record then stays as it was, and setting it up again sends everything. */
bool provision_renew(struct logins *logins, const struct warm *warm, struct err *err);
