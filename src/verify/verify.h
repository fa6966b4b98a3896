/* `sandbox verify`: probes the live sandbox, then evaluates each wall. */
#pragma once

#include "mounts/mounts.h"

struct probe_input {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    const struct container_info *container, *gate; /* there may be no gate */
    const struct object_info *image;
    struct frame report;        /* what PID 1 saw */
    struct mount_report mounts; /* that report's part on the mounts */
    struct frame gate_report;   /* empty if it did not answer */
    bool guard_refused;         /* a command that carried a refused variable */
};

enum probe_state {
    PROBE_HOLDS,
    PROBE_PARTIAL, /* for all but some things, which the audit watches */
    PROBE_OFF,
    PROBE_BROKEN,
    PROBE_NOT_ENABLED, /* a wall that is off by default gets no line */
};

struct probe {
    const char *name; /* NULL ends the table */
    enum probe_state (*evaluate)(const struct probe_input *input, struct buf *detail);
};

extern const struct probe probes[], gate_probes[];

enum probe_state probe_result(enum probe_state state, struct buf *detail, const char *format, ...)
    PRINTF(3, 4);
/* Behind the gate, the digest of the real token for which this one stands; else its own. */
struct digest probe_unmask(const struct probe_input *input, const char *token);
enum probe_state probe_wall(const struct probe_input *input, const struct wall *wall,
                            struct buf *detail);

/* {ok, walls: [{name, state, detail}]}. It repairs nothing, and does not ask GitHub. */
bool verify_sandbox(struct sandbox *sandbox, json_t **findings, struct err *err);
/* In strict mode, a wall that does not hold is a refusal. */
bool verify_if_strict(const struct sandbox *sandbox, const struct container_info *container,
                      const struct mount_plan *plan, struct err *err);

/* Asks PID 1 to try each agent's placeholder on paths where the gate must refuse it. */
void probe_add_agent_requests(const struct probe_input *input, struct buf *payload);
