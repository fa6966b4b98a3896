/* Sets a running sandbox up: checks its mounts from inside, then sends the logins and the identity.
 */
#pragma once

#include "lifecycle/blueprint.h"
#include "lifecycle/logins.h"
#include "lifecycle/warm.h"

/* Which mounts are checked. A vital wall is, even if the container never had it. */
enum scrutiny {
    ALL_MOUNTS, /* that the container has */
    VITAL_WALLS
};

struct provision {
    const struct blueprint *blueprint;
    json_t *container;
    const struct identity *identity;
    const struct strs *env; /* from `up -e` */
    const struct warm *warm;
    enum scrutiny scrutiny;
    bool just_started; /* so every bind is checked, not only the walls */

    /* Filled in when a mount is not as planned. No credential has then been sent. */
    bool mount_broken;
    bool idle; /* nothing runs in the sandbox */
};

bool provision_run(struct provision *provision, struct err *err);

/* Brings the agents' logins up to date, in at most one exchange. A sandbox that cannot be reached
 * is no failure: the record then stays as it was, and setting it up again sends everything. */
bool provision_renew(struct logins *logins, const struct warm *warm, struct err *err);
