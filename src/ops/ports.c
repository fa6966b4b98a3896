/* Listing and changing the ports that lead into a sandbox. */
#include "ops/ops.h"

#include "egress/egress.h"

static bool change(struct sandbox *sandbox, enum ports_action action, const struct strs *items,
                   const struct container_info *container, struct err *err)
{
    OWNED char *text = strs_join(items, " ");
    struct sandbox_address address = channel_address_of(sandbox, container);
    struct port_choice choice;
    if (action == PORTS_ADD ? !ports_choose_more(sandbox, text, container, &choice, err)
                            : !ports_choose_fewer(sandbox, text, &choice, err))
        return false;
    return ports_apply(sandbox, &choice, container_is_up(container) ? &address : NULL, err);
}

bool op_ports(struct op *op, const char *scratch_id, enum ports_action action,
              const struct strs *items, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINER struct container_info container = {0};
    for (size_t i = 0; i < items->count; i++)
        if (!ports_check_item(items->items[i], err))
            return false;
    if (!op_open_sandbox(op, scratch_id, &sandbox, err) ||
        (!scratch_id && !identity_check_workspace(&sandbox, err)) ||
        !sandbox_connect(&sandbox, err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_IF_UNSEEN, err))
        return false;
    OWNED_FD int lock = action == PORTS_LIST ? -1 : sandbox_lock(&sandbox, err);
    if ((lock < 0 && action != PORTS_LIST) || !sandbox_inspect(&sandbox, &container, err) ||
        !isolation_adopt(&sandbox, &container, err))
        return false;
    if (action != PORTS_LIST && !change(&sandbox, action, items, &container, err))
        return false;
    op->result =
        json_pack("{s:o,s:b}", "ports", ports_to_json(&sandbox), "up", container_is_up(&container));
    if (action != PORTS_LIST)
        return true;
    struct sandbox_address address = channel_address_of(&sandbox, &container);
    json_object_set_new(op->result, "listening", json_array());
    if (container.state == CONTAINER_RUNNING)
        ports_find_listening(&sandbox, &address, json_at(op->result, "listening"));
    return true;
}
