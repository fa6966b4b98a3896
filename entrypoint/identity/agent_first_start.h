/* What an agent's CLI needs in its folder, beside a login, to start at its prompt. */
#pragma once

#include "base/err.h"
#include "policy/agent.h"

/* kind is that of the login that was just installed, or NULL. */
bool agent_first_start_prepare(int folder, enum agent_id id, const char *kind, struct err *err);

/* Links what SANDBOX_SKILLS mounted, wherever the folder has nothing of that name, and removes the
 * links to what is mounted no more. */
bool agent_first_start_link_skills(int folder, enum agent_id id, struct err *err);
