/* Gives the gate each real credential, and makes what the sandbox gets in its place. */
#pragma once

#include "egress/gate_control.h"
#include "policy/agent.h"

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

void mask_names(const struct settings *settings, struct strs *names);

/* Outside open mode, refuses a variable that carries the host's key for an agent. */
bool mask_check_env(const struct settings *settings, const struct strs *env, struct err *err);
/* Leaves out what must not go in: masked variables and, behind the gate, the host's proxy. */
void mask_filter_env(const struct settings *settings, const struct strs *env, struct strs *kept);

/* The variable in which a proxy's password goes in with the host's commands, or NULL. */
char *unmasked_proxy_password(const struct settings *settings);
void unmasked_proxy_warn(const struct settings *settings);
