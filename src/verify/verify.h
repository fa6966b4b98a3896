/* `sandbox verify`: gathers evidence from the live sandbox, then judges each wall by it. */
#pragma once

#include "mounts/mount_check.h"
#include "protocol/frame.h"

struct evidence {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    json_t *container, *image;  /* as the engine describes them */
    struct frame report;        /* what PID 1 saw */
    struct mount_report mounts; /* that report's part on the mounts */
    json_t *gate;               /* its container; NULL if there is none */
    struct frame gate_report;   /* empty if it did not answer */
    bool guard_refused;         /* a command that carried a refused variable */
};

enum standing {
    HOLDS,
    PARTIAL, /* for all but some things, which the audit watches */
    OFF_BY_CHOICE,
    BROKEN,
    NOT_ASKED_FOR, /* a wall that is off by default gets no line */
};

struct probe {
    const char *name; /* NULL ends the table */
    enum standing (*judge)(const struct evidence *evidence, struct buf *detail);
};

extern const struct probe probes[], gate_probes[];

enum standing probe_says(enum standing standing, struct buf *detail, const char *format, ...)
    PRINTF(3, 4);
/* Behind the gate, the digest of the real token for which this one stands; else its own. */
struct digest probe_unmask(const struct evidence *evidence, const char *token);
enum standing probe_wall(const struct evidence *evidence, const struct wall *wall,
                         struct buf *detail);

/* {ok, walls: [{name, state, detail}]}. It repairs nothing, and does not ask GitHub. */
bool sandbox_verify(struct sandbox *sandbox, json_t **findings, struct err *err);
/* The same, of a container that is known to be up. */
bool verify_container(const struct sandbox *sandbox, json_t *container,
                      const struct mount_plan *plan, json_t **findings, struct err *err);
/* In strict mode, a wall that does not hold is a refusal. */
bool verify_if_strict(const struct sandbox *sandbox, json_t *container,
                      const struct mount_plan *plan, struct err *err);
