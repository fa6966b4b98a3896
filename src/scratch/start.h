/* What a scratch sandbox starts from. */
#pragma once

#include "scratch/depot.h"

/* Builds the tree of HEAD with the uncommitted changes, and adds the fields of SCRATCH_FILL, with a
 * `note` on each thing that stays behind and a `pack` for each file to send. */
bool start_prepare(struct depot *depot, const struct layout *layout, struct buf *fields,
                   struct err *err);

/* The repository's packs as they are, and a new one of all that is loose. git inside keeps only
 * what HEAD reaches, which it finds much faster than libgit2 could. */
bool start_pack(const struct depot *depot, struct buf *fields, struct err *err);

#define START_OUTGOING "outgoing" /* in the store, until it has been sent */
