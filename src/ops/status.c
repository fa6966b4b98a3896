/* `status`: what runs for this workspace, and as whom. It only removes scratch sandboxes whose
 * --ttl has passed, and asks only the engine. */
#include "ops/ops.h"

static json_t *own_scratch_sandboxes(const struct sandbox *sandbox, struct err *err)
{
    scratch_expire_all();
    OWNED_JSON json_t *all = scratch_list(sandbox, false, err);
    json_t *own = all ? json_array() : NULL, *row;
    size_t i;
    json_array_foreach (all, i, row)
        if (str_eq(json_text_at(row, "workspace"), sandbox->layout.workspace))
            json_array_append(own, row);
    return own;
}

static void add_runs(const struct layout *layout, const char *container, json_t *rows)
{
    OWNED_STRS struct strs ids = {0};
    OWNED_FD int runs = -1;
    run_lock_list_running(layout, container, &ids);
    if (!ids.count || !runs_folder_open(layout, &runs, ERR_IGNORED))
        return;
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_RECORD struct record record = RECORD_NONE;
        if (run_lock_open_record(layout, runs, ids.items[i], &record, ERR_IGNORED))
            json_array_append_new(rows, record_to_json(&record));
    }
}

static json_t *live_runs(const struct sandbox *sandbox, json_t *scratch)
{
    json_t *rows = json_array(), *row;
    size_t i;
    add_runs(&sandbox->layout, sandbox->names.container, rows);
    json_array_foreach (scratch, i, row)
        add_runs(&sandbox->layout, json_text_at(row, "container"), rows);
    return rows;
}

static const char *state_name(const struct container_info *container)
{
    if (container_is_up(container))
        return container->state == CONTAINER_PAUSED ? "paused" : "up";
    return container->state ? "stopped" : "down";
}

bool op_status(struct op *op, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_STRS struct strs programs = {0};
    if (!op_open_sandbox(op, NULL, &sandbox, err) || !identity_check_workspace(&sandbox, err) ||
        !identity_find_sandbox(&sandbox, err) || !sandbox_inspect(&sandbox, &container, err) ||
        !activity_list(&sandbox, &container, &programs, err))
        return false;
    json_t *scratch = own_scratch_sandboxes(&sandbox, err);
    if (!scratch)
        return false;
    for (size_t i = programs.count; i--;)
        if (str_starts(programs.items[i], ACTIVITY_RUN))
            strs_remove(&programs, programs.items[i]);
    const struct config *config = sandbox.layout.config;
    struct isolation_level level = container.state
                                       ? container_isolation(&container)
                                       : (struct isolation_level){config->network, config->strict};
    OWNED char *email = identity_git_email(config, &sandbox.pin, sandbox.names.login);
    op->result = json_pack("{s:o,s:o,s:o,s:s,s:s,s:s,s:s,s:b,s:o,s:o,s:o,s:o}", "workspace",
                           json_text(sandbox.layout.workspace), "account",
                           account_to_json(&sandbox.pin.account), "git_email", json_text(email),
                           "login", sandbox.names.login, "container", sandbox.names.container,
                           "state", state_name(&container), "network", network_name(level.network),
                           "strict", level.strict, "ports", ports_to_json(&sandbox), "programs",
                           json_from_strs(&programs), "runs", live_runs(&sandbox, scratch),
                           "scratch", scratch);
    return true;
}
