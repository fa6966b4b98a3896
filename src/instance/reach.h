/* Which engine, and what follows from its being on another machine. */
#pragma once

#include "instance/sandbox.h"

/* Fills in the endpoint. It asks nothing of the engine. */
bool reach_choose(struct sandbox *sandbox, struct err *err);

/* Only a scratch sandbox can be on a remote engine. This does not connect either. */
bool reach_check_local(struct sandbox *sandbox, struct err *err);
