#include "sandbox/wake.h"

#include "base/clock.h"
#include "base/log.h"
#include "mounts/credential_watch.h"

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
        container_act(engine, name, "unpause", &ignored))
        log_note("%s was paused, and runs again", name);
}

void wake(const struct sandbox *sandbox, const struct route *route)
{
    if (credential_watch_has_paused(sandbox))
        return;
    if (sandbox_network(sandbox) == NETWORK_ALLOWLIST)
        unpause(&route->engine, sandbox->names.gate);
    unpause(&route->engine, sandbox->names.container);
}

void wake_if_silent(const struct sandbox *sandbox, const struct route *route, struct link *link)
{
    struct err ignored;
    int64_t deadline = clock_ms() + SILENCE_MS;
    if (link->wrapped) /* the engine starts no relay in a paused container */
        return;
    (void)link_send(link, deadline, &ignored);
    if (poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, clock_left_ms(deadline)) == 0)
        wake(sandbox, route);
}
