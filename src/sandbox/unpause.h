/* A paused container takes connections, and says nothing. Whoever wants an answer unpauses it. */
#pragma once

#include "instance/channel.h"
#include "instance/sandbox.h"

/* Unpauses the sandbox and its gate. A failure shows in what the caller does next. */
void sandbox_unpause(const struct sandbox *sandbox, const struct sandbox_address *address);

/* For the warm path, which cannot afford to ask the engine first: sends what is queued, and wakes
 * the sandbox only if no answer begins soon. The request stays on its way, so it runs once. */
void sandbox_unpause_if_silent(const struct sandbox *sandbox, const struct sandbox_address *address,
                               struct conn *conn);
