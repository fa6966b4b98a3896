/* The host's side of the gate: its container, its rules, and the credentials that it holds. */
#pragma once

#include "instance/container.h"

/* Returns when a gate is running. container is the sandbox's, which may be yet to be made. */
bool gate_ensure(const struct sandbox_spec *spec, const struct container_info *container,
                 struct err *err);
/* Before the sandbox's container is made, which mounts it. */
bool gate_ensure_volume(const struct sandbox *sandbox, struct err *err);
/* Makes the volume, then starts the gate in a job. It does nothing for a sandbox with no gate. */
bool gate_ensure_async(const struct sandbox_spec *spec, const struct container_info *container,
                       struct job *job, struct err *err);

/* The container alone, and with it the credentials. */
bool gate_stop(const struct sandbox *sandbox, struct err *err);
/* The volume and the state too, once the sandbox's container is gone. */
bool gate_remove(const struct sandbox *sandbox, struct err *err);

struct sandbox_address gate_address(const struct sandbox *sandbox,
                                    const struct sandbox_address *to_sandbox);

/* What the host remembers of a gate for as long as its sandbox exists. It holds no credential. */

#define GATE_SEED "seed"       /* of its CA and its placeholders */
#define GATE_GRANTED "granted" /* hosts from `net allow` that no setting has */
#define GATE_DENIED "denied"   /* likewise, from `net deny` */

/* A sandbox with no state gets a new one, with a new seed. */
json_t *gate_state_load(const struct sandbox *sandbox, struct err *err);
bool gate_state_exists(const struct sandbox *sandbox);
bool gate_state_save(const struct sandbox *sandbox, json_t *state, struct err *err);
void gate_state_delete(const struct sandbox *sandbox);

/* Raises the config to what the container has, with the rules that its gate was last given, so
 * that a caller with laxer settings cannot hand it a real credential or widen its allowlist. */
bool isolation_adopt(struct sandbox *sandbox, const struct container_info *container,
                     struct err *err);

/* A conversation with the gate, on the control channel that the sandbox cannot reach. */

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
bool gate_control_request(struct gate_control *gate, enum frame_type type, const struct buf *fields,
                          struct frame *reply, struct err *err);

enum proxy_source {
    UPSTREAM_FROM_ENV, /* the upstream proxy is the one that our variables name, if any do */
    UPSTREAM_UNCHANGED,
};

/* The rules for hosts that follow from the state and the settings. */
bool gate_control_egress(struct gate_control *gate, const struct container_info *container,
                         struct egress *egress, struct err *err);

/* Sends what is queued, and calls take with each JSON line of the answer, until it fails. DONE is
 * left in reply. A deadline of 0 never comes. */
typedef bool gate_line_taker(void *context, json_t *line, struct err *err);
bool gate_receive_lines(struct conn *conn, int64_t deadline, gate_line_taker *take, void *context,
                        struct frame *reply, struct err *err);

bool gate_read_lines(const char *bytes, size_t size, gate_line_taker *take, void *context,
                     struct err *err);

/* These add what the gate has refused since the last call to the workspace's events. The first is
 * for a gate that runs, and the second for one that is about to be removed. */
void gate_collect_refusals(const struct sandbox *sandbox, const struct engine *engine);
void gate_collect_last_refusals(const struct sandbox *sandbox, const struct container_info *gate);
void gate_forget_refusals(const struct sandbox *sandbox);

/* Saves the state, and gives the gate the rules that follow from it and the settings. */
bool gate_control_send_rules(struct gate_control *gate, const struct container_info *container,
                             enum proxy_source upstream, struct frame *reply, struct err *err);

/* Gives the gate each real credential, and makes what the sandbox gets in its place. */

#define MASKED_GITHUB "github"

/* With real NULL, these leave *masked NULL. The gate then drops an agent's credential, and keeps
 * the GitHub token if that is the same account's. */
bool mask_github(struct gate_control *gate, struct secret *real, struct secret **masked,
                 struct err *err);
bool mask_agent(struct gate_control *gate, enum agent_id id, struct secret *real,
                struct secret **masked, struct err *err);

/* Adds NAME=placeholder for each variable of SANDBOX_MASK that the gate then holds. probed is
 * its answer to GATE_PROBE. */
bool mask_variables(struct gate_control *gate, const struct frame *probed, struct strs *env,
                    struct err *err);

void mask_names(const struct config *config, struct strs *names);

/* Outside open mode, refuses a variable that carries the host's key for an agent. */
bool mask_check_env(const struct config *config, const struct strs *env, struct err *err);
/* Leaves out what must not go in: masked variables and, behind the gate, the host's proxy. */
void gate_filter_env(const struct config *config, const struct strs *env, struct strs *kept);

/* The variable in which a proxy's password goes in with the host's commands, or NULL. */
char *proxy_password_variable(const struct config *config);
void unmasked_proxy_warn(const struct config *config);
