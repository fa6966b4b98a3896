/* What the host remembers of a gate for as long as its sandbox exists. It holds no credential. */
#pragma once

#include "instance/sandbox.h"

#define GATE_SEED "seed"       /* of its authority and its placeholders */
#define GATE_GRANTED "granted" /* hosts from `net allow` */

/* A sandbox with no record gets a new one, with a new seed. */
json_t *gate_state_load(const struct sandbox *sandbox, struct err *err);
bool gate_state_exists(const struct sandbox *sandbox);
bool gate_state_save(const struct sandbox *sandbox, json_t *state, struct err *err);
void gate_state_delete(const struct sandbox *sandbox);
