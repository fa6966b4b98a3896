#include "instance/endpoint.h"

#include "backend/docker/ssh.h"

/* A command such as `list` has read no settings, and must still run no ssh from the workspace. */
static bool find_ssh(struct sandbox *sandbox, struct err *err)
{
    CLEANUP(layout_free) struct layout own = {0};
    const struct layout *layout = sandbox->layout.workspace ? &sandbox->layout : &own;
    if (layout == &own && !layout_load(&own, err))
        return false;
    struct pool *pool = &sandbox->layout.pool;
    OWNED char *state = state_folder();
    sandbox->endpoint.remote.ssh_program = pool_keep(pool, layout_find_program(layout, "ssh"));
    sandbox->endpoint.remote.ssh_folder =
        pool_keep(pool, ssh_make_folder(pool_fmt(pool, "%s/ssh", state), err));
    return sandbox->endpoint.remote.ssh_folder != NULL;
}

bool sandbox_choose_endpoint(struct sandbox *sandbox, struct err *err)
{
    return endpoint_choose(&sandbox->layout.pool, &sandbox->endpoint, err) &&
           (sandbox->endpoint.remote.kind != REMOTE_SSH || find_ssh(sandbox, err));
}

bool sandbox_require_local_engine(struct sandbox *sandbox, struct err *err)
{
    const struct endpoint *endpoint = &sandbox->endpoint;
    if (!sandbox_choose_endpoint(sandbox, err))
        return false;
    if (endpoint->remote.kind == REMOTE_NONE || sandbox->names.scratch)
        return true;
    err_set(
        err,
        "the engine at %s (from %s) is not on a Unix socket of this machine, so it cannot mount "
        "the workspace %s: it would look for that path among its own files",
        endpoint->address, endpoint->origin, sandbox->layout.workspace);
    return err_hint(err, ENGINE_CANNOT_MOUNT_HINT);
}
