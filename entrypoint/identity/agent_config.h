/* The agents' system-wide settings. They are in /etc, so they rank above whatever a volume, a
 * repository or a command line says. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

/* permits has the items of SANDBOX_LLM_PERMIT. It takes root. */
bool agent_config_write(const struct strs *permits, struct err *err);
