/* Which engine, and what follows from its being on another machine. */
#pragma once

#include "instance/sandbox.h"

/* Fills in the endpoint. It asks nothing of the engine. */
bool sandbox_choose_endpoint(struct sandbox *sandbox, struct err *err);

/* Only a scratch sandbox can be on a remote engine. This does not connect either. */
bool sandbox_require_local_engine(struct sandbox *sandbox, struct err *err);
