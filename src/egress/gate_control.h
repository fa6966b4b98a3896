/* A conversation with the gate, on the control channel that the sandbox cannot reach. */
#pragma once

#include "instance/channel.h"
#include "instance/sandbox.h"

struct gate_control {
    const struct sandbox *sandbox; /* NULL until it is open */
    struct conn conn;
    json_t *state;
};
#define GATE_CONTROL_CLOSED ((struct gate_control){.conn = CONN_CLOSED})
#define OWNED_GATE_CONTROL CLEANUP(gate_control_close)

bool gate_control_open(struct gate_control *gate, const struct sandbox *sandbox,
                       const struct sandbox_address *to_sandbox, struct err *err);
void gate_control_close(struct gate_control *gate);

/* fields is optional. The reply is valid until the next request. */
void gate_control_queue(struct gate_control *gate, enum frame_type type, const struct buf *fields);
bool gate_control_request(struct gate_control *gate, enum frame_type type, const struct buf *fields,
                          struct frame *reply, struct err *err);

/* The items of SANDBOX_ALLOW, with the masked variables' hosts and those from `net allow`. */
void gate_allowed(const struct sandbox *sandbox, json_t *state, struct strs *items);
void gate_owners(const struct sandbox *sandbox, struct strs *owners);

enum upstream {
    UPSTREAM_FROM_ENV, /* the company's proxy is the one that our variables name, if any do */
    UPSTREAM_UNCHANGED,
};

/* Saves the record, and gives the gate the rules that follow from it and the settings. */
bool gate_control_send_rules(struct gate_control *gate, json_t *container, enum upstream upstream,
                             struct frame *reply, struct err *err);
