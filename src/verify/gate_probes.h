#pragma once

#include "verify/verify.h"

/* Asks PID 1 to try each agent's placeholder on paths where the gate must refuse it. */
void probe_add_agent_requests(const struct probe_input *input, struct buf *payload);
