/* Where the engine is, in the docker CLI's order. None of this loads libcurl. */
#pragma once

#include "backend/docker/remote.h"
#include "base/err.h"
#include "base/strs.h"

struct endpoint {
    const char *address; /* as the user chose it; "" if nothing chooses */
    const char *origin;  /* what chose it, for messages */
    struct remote_engine remote;
};

bool endpoint_choose(struct pool *pool, struct endpoint *endpoint, struct err *err);

/* For one that is not remote, the sockets to try: the chosen one, else those of the usual engines
 * that exist. */
void endpoint_sockets(const struct endpoint *endpoint, struct strs *sockets);
