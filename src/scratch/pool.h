/* A pool keeps sandboxes of one snapshot started, with a clone and with no credential. Each is a
 * scratch sandbox whose record names the pool, until one caller claims it. */
#pragma once

#include "scratch/snapshot.h"

#define POOL_FILL_OPTION "--fill-pool"

enum {
    POOL_SIZE_MAX = 256
};

/* Returns when the pool has that many. request has the snapshot. */
bool pool_set(struct sandbox *sandbox, const struct scratch_request *request, size_t size,
              struct err *err);
bool pool_fill(struct sandbox *sandbox, const struct scratch_request *request, struct err *err);
bool pool_remove(const struct snapshot *snapshot, struct err *err);

/* Holds one of the pool's, which no other caller can then get. False if there is none that was made
 * under these settings and this account. *needs_fill says that the pool is for this caller. */
bool pool_claim(const struct sandbox *sandbox, const struct snapshot *snapshot,
                struct scratch *scratch, bool *needs_fill);
void pool_fill_in_background(const struct sandbox *sandbox, const struct snapshot *snapshot);

/* {snapshot, size, ready, usable}, or NULL if the snapshot has no pool. */
json_t *pool_describe(const struct sandbox *sandbox, const struct snapshot *snapshot);
