/* Refs in a reftable, which libgit2 cannot read. git works on a copy of the tables, in a helper
 * container that has nothing else, and the host adds the new tables under git's own lock. */
#pragma once

#include "scratch/instance.h"
#include "scratch/refs.h"

/* The container starts at the first use. All three must outlive the result. */
struct reftable *reftable_open(const struct sandbox *sandbox, const struct scratch *scratch,
                               const struct staging_repo *staging);
