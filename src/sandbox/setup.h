/* Talking to a sandbox that is up: its set-up, and the connection cache that spares the next
 * command all of `up`. */
#pragma once

#include "dotfiles/dotfiles.h"
#include "identity/agents.h"
#include "instance/container.h"
#include "mounts/mounts.h"

/* How to reach a sandbox that is up, for as long as nothing that `up` would act on has changed.
 * Using it needs no engine call, no gh and no GitHub. */
struct conn_cache {
    struct sandbox_address address;
    struct digest settings; /* from conn_cache_settings_digest */
    struct digest token;    /* of the one that went in; empty if none did */
};

/* Of a container that is about to be set up, with a token that may be NULL. */
struct conn_cache conn_cache_for(const struct sandbox *sandbox,
                                 const struct container_info *container, struct secret *token);

/* What PID 1 is told at set-up, and must still hold when a warm run arrives. */
struct digest conn_cache_setup_id(const struct conn_cache *cache);

bool conn_cache_load(struct sandbox *sandbox,
                     struct conn_cache *cache); /* false: call sandbox_up */
/* Whether the instance is still that container. */
bool conn_cache_is_current(const struct sandbox *sandbox, const struct sandbox_address *address);
bool conn_cache_save(const struct sandbox *sandbox, const struct conn_cache *cache,
                     const struct strs *watched, struct err *err);
void conn_cache_delete(const struct sandbox *sandbox);

/* Sets a running sandbox up: checks its mounts from inside, then sends the logins and the identity.
 */

struct sandbox_setup {
    const struct sandbox_spec *spec;
    const struct mount_plan *plan;
    const struct container_info *container;
    struct secret *token;   /* GitHub's; may be NULL */
    const struct strs *env; /* from `up -e` */
    const struct host_settings *settings;
    const struct conn_cache *cache;
    bool just_started; /* so every bind is checked, not only the walls */
    bool may_restart;  /* for a mount that is no wall, if nothing runs */

    /* Filled in when a mount is not as planned. No credential has then been sent. */
    const struct mount *lost_mount;
    bool is_idle; /* nothing runs in the sandbox */
};

bool sandbox_setup_run(struct sandbox_setup *setup, struct err *err);

/* Brings the agents' logins up to date, in at most one exchange. A sandbox that cannot be reached
 * is no failure: the state then stays as it was, and setting it up again sends everything. */
bool sandbox_setup_renew(struct agent_sync *agents, const struct conn_cache *cache,
                         struct err *err);

/* A paused container takes connections, and says nothing. Whoever wants an answer unpauses it. */

/* Unpauses the sandbox and its gate. A failure shows in what the caller does next. */
void sandbox_unpause(const struct sandbox *sandbox, const struct sandbox_address *address);

/* For the warm path, which cannot afford to ask the engine first: sends what is queued, and
 * unpauses the sandbox only if no answer begins soon. The request stays on its way, so it runs
 * once. */
void sandbox_unpause_if_silent(const struct sandbox *sandbox, const struct sandbox_address *address,
                               struct conn *conn);
