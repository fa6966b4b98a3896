#include "sandbox/unpause.h"

#include "base/clock.h"
#include "base/log.h"
#include "mounts/mounts.h"

#include <poll.h>

enum {
    SILENCE_MS = 1000
};

static void unpause(const struct engine *engine, const char *name)
{
    struct err ignored;
    OWNED_JSON json_t *container = NULL;
    if (object_inspect(engine, CONTAINER, name, &container, &ignored) &&
        json_is_true(json_at(container, "State.Paused")) &&
        container_action(engine, name, "unpause", &ignored))
        log_note("%s was paused, and runs again", name);
}

void sandbox_unpause(const struct sandbox *sandbox, const struct sandbox_address *address)
{
    if (credential_watch_has_paused(sandbox))
        return;
    if (sandbox_network(sandbox) == NETWORK_ALLOWLIST)
        unpause(&address->engine, sandbox->names.gate);
    unpause(&address->engine, sandbox->names.container);
}

void sandbox_unpause_if_silent(const struct sandbox *sandbox, const struct sandbox_address *address,
                               struct conn *conn)
{
    struct err ignored;
    int64_t deadline = clock_ms() + SILENCE_MS;
    if (conn->multiplexed) /* the engine starts no relay in a paused container */
        return;
    (void)conn_send(conn, deadline, &ignored);
    if (poll(&(struct pollfd){.fd = conn->fd, .events = POLLIN}, 1, clock_left_ms(deadline)) == 0)
        sandbox_unpause(sandbox, address);
}
