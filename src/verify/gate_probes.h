#pragma once

#include "verify/verify.h"

/* Asks PID 1 to try each agent's placeholder on paths where the gate must refuse it. */
void gate_add_login_trials(const struct evidence *evidence, struct buf *payload);
