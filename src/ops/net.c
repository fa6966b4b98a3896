#include "ops/net.h"

#include "base/clock.h"
#include "base/fd.h"
#include "config/saved_settings.h"
#include "config/strict.h"
#include "container/spec.h"
#include "egress/gate_control.h"
#include "egress/gate_state.h"
#include "egress/isolation.h"
#include "identity/identity.h"
#include "scratch/up.h"

#include <string.h>

enum {
    ANSWER_TIMEOUT_MS = 30000,
    GRANTED_MAX = 1000
};

static bool find_gated(struct sandbox *sandbox, json_t **container, struct err *err)
{
    if (!sandbox_inspect(sandbox, container, err))
        return false;
    if (!container_is_up(*container)) {
        err_set(err, "%s is not up, so it has no gate", sandbox->names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err, "Run `sandbox up --no-attach` with SANDBOX_NETWORK=allowlist.");
    }
    OWNED char *network = container_recorded_setting(*container, SET_NETWORK);
    if (network_from_name(network) == NETWORK_ALLOWLIST)
        return true;
    err_set(err, "%s has no gate: its network is %s", sandbox->names.container,
            *network ? network : network_name(NETWORK_OPEN));
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err, "Set SANDBOX_NETWORK=allowlist, and run `sandbox up --recreate`.");
}

static bool repair_if_dead(struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_JSON json_t *gate = NULL;
    if (!sandbox_connect(sandbox, err) ||
        !identity_name_sandbox(sandbox, GITHUB_CHECK_NEVER, err) ||
        !find_gated(sandbox, &container, err) ||
        !object_inspect(&sandbox->engine, CONTAINER, sandbox->names.gate, &gate, err))
        return false;
    return (container_is_up(gate) && !json_is_true(json_at(gate, "State.Paused"))) ||
           scratch_or_sandbox_up(sandbox, &(struct up_options){0}, &(struct conn_cache){0}, err);
}

static bool open_gate(struct sandbox *sandbox, json_t **container, struct gate_control *gate,
                      struct err *err)
{
    if (!find_gated(sandbox, container, err) || !isolation_adopt(sandbox, *container, err))
        return false;
    struct sandbox_address address = channel_address_of(&sandbox->engine, *container);
    return gate_control_open(gate, sandbox, &address, err);
}

bool net_rules(struct sandbox *sandbox, json_t **rules, struct err *err)
{
    static const char *const keys[][2] = {
        {"allow", "allow"}, {"owner", "push_owners"}, {"permit", "permit"}, {"secret", "masked"}};
    OWNED_JSON json_t *container = NULL;
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame reply;
    if (!repair_if_dead(sandbox, err) || !open_gate(sandbox, &container, &gate, err) ||
        !gate_control_request(&gate, FRAME_GATE_PROBE, NULL, &reply, err))
        return false;
    *rules = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        OWNED_STRS struct strs items = {0};
        field_all(&reply, keys[i][0], &items);
        for (size_t k = 0; k < items.count; k++) /* of a secret, only the name */
            items.items[k][strcspn(items.items[k], " ")] = '\0';
        json_object_set_new(*rules, keys[i][1], json_from_strs(&items));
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

bool net_allow(struct sandbox *sandbox, const struct strs *items, struct err *err)
{
    OWNED_FD int lock = repair_if_dead(sandbox, err) ? sandbox_lock(sandbox, err) : -1;
    OWNED_JSON json_t *container = NULL;
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame reply;
    if (lock < 0 || !open_gate(sandbox, &container, &gate, err))
        return false;
    if (strict_is_on(&sandbox->layout.settings)) {
        err_refuse(err, "to widen the allowlist of a sandbox in strict mode");
        if (sandbox->names.scratch)
            return err_hint(err, "Add the host to SANDBOX_ALLOW, and create another.");
        return err_hint(err, "Add the host to SANDBOX_ALLOW where SANDBOX_STRICT is set; the next "
                             "command applies it.");
    }
    /* The other rules stay as the last set-up gave them, whatever this caller's settings are. */
    saved_settings_restore(gate.state, SAVED_FOR_GATE, &sandbox->layout.settings);
    return grant(gate.state, items, err) &&
           gate_control_send_rules(&gate, container, UPSTREAM_UNCHANGED, &reply, err);
}

/* A line that a killed gate left half written is passed over. */
static bool show_lines(const struct frame *frame, net_show *show, void *context, struct err *err)
{
    for (const char *at = frame->bytes, *end = at + frame->length; at < end;) {
        const char *stop = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((stop ? stop : end) - at);
        OWNED_JSON json_t *decision = json_loadb(at, length, 0, NULL);
        if (json_is_object(decision) && !show(context, decision, err))
            return false;
        at += length + (stop != NULL);
    }
    return true;
}

bool net_log(struct sandbox *sandbox, bool follow, net_show *show, void *context, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_BUF struct buf fields = {0};
    if (!repair_if_dead(sandbox, err) || !open_gate(sandbox, &container, &gate, err))
        return false;
    field_add_count(&fields, "follow", follow);
    gate_control_queue(&gate, FRAME_GATE_LOG, &fields);
    if (!conn_send(&gate.conn, clock_ms() + ANSWER_TIMEOUT_MS, err))
        return err_context(err, "asking the gate for its log");
    for (struct frame frame;;) {
        if (!conn_receive(&gate.conn, &frame, follow ? 0 : clock_ms() + ANSWER_TIMEOUT_MS, err))
            return (follow && gate.conn.ended) || err_context(err, "reading the gate's log");
        if (frame.type != FRAME_STDOUT)
            return frame.type == FRAME_DONE || frame_read_error(&frame, err);
        if (!show_lines(&frame, show, context, err))
            return false;
    }
}
