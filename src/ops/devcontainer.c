/* `devcontainer show` and `services`. */
#include "ops/ops.h"

#include "devcontainer/devcontainer.h"
#include "services/services.h"

enum {
    LOG_LINES = 2000
};

bool op_devcontainer_show(struct op *op, const char *folder, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (!sandbox_open(&sandbox, err))
        return false;
    sandbox.devcontainer_file = arena_keep(
        &sandbox.layout.arena,
        devcontainer_find(&sandbox.layout, folder, op->devcontainer ? op->devcontainer : "", err));
    if (!sandbox.devcontainer_file || !identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, err))
        return false;
    op->result = devcontainer_describe(&sandbox, err);
    return op->result != NULL;
}

static bool open_running(const struct op *op, const char *scratch_id, struct sandbox *sandbox,
                         struct err *err)
{
    return op_open_sandbox(op, scratch_id, sandbox, err) && identity_find_sandbox(sandbox, err);
}

bool op_services_list(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    op->result = open_running(op, scratch_id, &sandbox, err) ? services_list(&sandbox, err) : NULL;
    if (op->result && !json_array_size(op->result))
        op->summary = str_fmt("no service runs beside %s", sandbox.names.container);
    return op->result != NULL;
}

bool op_services_logs(struct op *op, const char *scratch_id, const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_BUF struct buf log = {0};
    if (!open_running(op, scratch_id, &sandbox, err) ||
        !services_read_log(&sandbox, name, LOG_LINES, &log, err))
        return false;
    op->result = json_pack("{s:s,s:o}", "name", name, "log", json_bytes(buf_str(&log), log.len));
    return true;
}

bool op_services_restart(struct op *op, const char *scratch_id, const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_FD int lock =
        open_running(op, scratch_id, &sandbox, err) ? sandbox_lock(&sandbox, err) : -1;
    if (lock < 0 || !sandbox_inspect(&sandbox, &container, err))
        return false;
    if (container.state != CONTAINER_RUNNING) {
        err_set(err, "%s is not up", sandbox.names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err, "`sandbox up --no-attach` starts it with its services.");
    }
    environment_load(&sandbox);
    sandbox_invalidate_conn_cache(&sandbox); /* if we are killed, the next command goes on */
    if (!services_restart(&sandbox, &container, name, err))
        return false;
    op->result = json_pack("{s:s}", "name", name);
    op->summary = str_fmt("restarted %s", name);
    return true;
}
