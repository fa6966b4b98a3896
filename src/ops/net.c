/* Operations on a running gate. */
#include "ops/ops.h"

#include "egress/egress.h"

#include <string.h>

enum {
    ANSWER_TIMEOUT_MS = 30000,
    GRANTED_MAX = 1000
};

static bool find_gated(struct sandbox *sandbox, struct container_info *container, struct err *err)
{
    if (!sandbox_inspect(sandbox, container, err))
        return false;
    if (!container_is_up(container)) {
        err_set(err, "%s is not up, so it has no gate", sandbox->names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err,
                        "Run `sandbox config set SANDBOX_NETWORK allowlist`, then `sandbox up`.");
    }
    OWNED char *network = container_recorded_setting(container, SET_NETWORK);
    if (network_from_name(network) == NETWORK_ALLOWLIST)
        return true;
    err_set(err, "%s has no gate: its network is %s", sandbox->names.container,
            *network ? network : network_name(NETWORK_OPEN));
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(
        err, "Run `sandbox config set SANDBOX_NETWORK allowlist`, then `sandbox up --recreate`.");
}

static bool open_and_repair(const char *scratch_id, struct sandbox *sandbox, struct err *err)
{

    OWNED_CONTAINER struct container_info container = {0};
    OWNED_CONTAINER struct container_info gate = {0};
    if (!op_open_sandbox(scratch_id, sandbox, err) || !identity_find_sandbox(sandbox, err))
        return false;
    if (!find_gated(sandbox, &container, err) ||
        !container_inspect(&sandbox->engine, sandbox->names.gate, &gate, err))
        return false;
    return gate.state == CONTAINER_RUNNING ||
           sandbox_up(sandbox, &(struct up_options){0}, &(struct conn_cache){0}, err);
}

static bool open_gate(struct sandbox *sandbox, struct container_info *container,
                      struct gate_control *gate, struct err *err)
{
    if (!find_gated(sandbox, container, err) || !isolation_adopt(sandbox, container, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, container);
    return gate_control_open(gate, sandbox, &address, err);
}

bool op_net_rules(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    static const char *const keys[][2] = {
        {"allow", "allow"}, {"owner", "push_owners"}, {"permit", "permit"}, {"secret", "masked"}};
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame reply;
    if (!open_and_repair(scratch_id, &sandbox, err) ||
        !open_gate(&sandbox, &container, &gate, err) ||
        !gate_control_request(&gate, FRAME_GATE_PROBE, NULL, &reply, err))
        return false;
    op->result = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        OWNED_STRS struct strs items = {0};
        field_all(&reply, keys[i][0], &items);
        for (size_t k = 0; k < items.count; k++) /* of a secret, only the name */
            items.items[k][strcspn(items.items[k], " ")] = '\0';
        json_object_set_new(op->result, keys[i][1], json_from_strs(&items));
    }
    return true;
}

static bool grant(json_t *state, const struct strs *items, struct err *err)
{
    OWNED_STRS struct strs granted = {0};
    json_to_strs(json_at(state, GATE_GRANTED), &granted);
    for (size_t i = 0; i < items->count && granted.count <= GRANTED_MAX; i++)
        if (!strs_has(&granted, items->items[i]))
            strs_add(&granted, items->items[i]);
    json_object_set_new(state, GATE_GRANTED, json_from_strs(&granted));
    if (granted.count <= GRANTED_MAX)
        return true;
    err_usage(err, "that passes the limit of %d hosts from `net allow`", GRANTED_MAX);
    return err_hint(err, "Use a wildcard such as *.example.com, or SANDBOX_ALLOW.");
}

bool op_net_allow(struct op *op, const char *scratch_id, const struct strs *hosts, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_STRS struct strs items = {0};
    strs_add_all(&items, hosts);
    for (size_t i = 0; i < items.count; i++)
        if (!egress_check_item(items.items[i], err))
            return false;
    OWNED_FD int lock =
        open_and_repair(scratch_id, &sandbox, err) ? sandbox_lock(&sandbox, err) : -1;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame reply;
    if (lock < 0 || !open_gate(&sandbox, &container, &gate, err))
        return false;
    if (sandbox.layout.config->strict) {
        err_refuse(err, "to widen the allowlist of a sandbox in strict mode");
        if (sandbox.names.scratch)
            return err_hint(err,
                            "Run `sandbox config add SANDBOX_ALLOW HOST`, and create another.");
        return err_hint(err, "Run `sandbox config add SANDBOX_ALLOW HOST`; the next "
                             "command applies it.");
    }
    /* The other rules stay as the last set-up gave them, whatever this caller's settings are. */
    layout_restore(&sandbox.layout, gate.state, KEPT_BY_GATE);
    if (!grant(gate.state, &items, err) ||
        !gate_control_send_rules(&gate, &container, UPSTREAM_UNCHANGED, &reply, err))
        return false;
    OWNED char *listed = strs_join(&items, " ");
    op->result = json_pack("{s:o}", "allowed", json_from_strs(&items));
    op->summary = str_fmt("allowed %s for as long as %s exists; SANDBOX_ALLOW makes it last",
                          listed, sandbox.names.container);
    return true;
}

/* A line that a killed gate left half written is passed over. */
static bool show_lines(const struct frame *frame, net_show *show, struct err *err)
{
    for (const char *at = frame->bytes, *end = at + frame->length; at < end;) {
        const char *stop = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((stop ? stop : end) - at);
        OWNED_JSON json_t *decision = json_loadb(at, length, 0, NULL);
        if (json_is_object(decision) && !show(decision, err))
            return false;
        at += length + (stop != NULL);
    }
    return true;
}

bool op_net_log(const char *scratch_id, bool follow, net_show *show, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_BUF struct buf fields = {0};
    if (!open_and_repair(scratch_id, &sandbox, err) || !open_gate(&sandbox, &container, &gate, err))
        return false;
    field_add_count(&fields, "follow", follow);
    channel_queue(&gate.conn, FRAME_GATE_LOG, &fields);
    if (!conn_send(&gate.conn, clock_ms() + ANSWER_TIMEOUT_MS, err))
        return err_context(err, "asking the gate for its log");
    for (struct frame frame;;) {
        if (!conn_receive(&gate.conn, &frame, follow ? 0 : clock_ms() + ANSWER_TIMEOUT_MS, err))
            return (follow && gate.conn.ended) || err_context(err, "reading the gate's log");
        if (frame.type != FRAME_STDOUT)
            return frame.type == FRAME_DONE || frame_read_error(&frame, err);
        if (!show_lines(&frame, show, err))
            return false;
    }
}
