/* What a scratch sandbox starts from. The host only finds the files that may differ from the index.
 * git inside reads the refs, and decides what is ignored and how a file is stored. */
#pragma once

#include "scratch/staging.h"

/* In the store, until they have been sent. */
#define FILL_OUTGOING "outgoing"
#define FILL_FRAMES                                                              \
    "frames" /* in that: the files of a git folder that stands in for the host's \
              */

/* Fills FILL_OUTGOING. It adds the fields of SCRATCH_FILL, those of local_changes_find, each
 * `source` of packs, the `common` git folder, and the `index` with its `stamp`. */
bool fill_prepare(struct staging_repo *staging, const struct layout *layout, struct buf *fields,
                  struct err *err);

/* Changes whenever the index at path is written. */
char *fill_index_signature(const char *path);
