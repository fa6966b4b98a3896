#pragma once

#include "entrypoint/scratch/start.h"

/* What went in, for telling it from what is new. A sandbox of version 0.1.0 has neither. */
#define PATH_KEPT_REFS PATH_SCRATCH_STORE "/packed-refs"
#define PATH_KEPT_EXCLUDE PATH_SCRATCH_STORE "/exclude"

/* Makes the clone, and removes all that came in beyond it. */
bool clone_make(const struct frame *fill, const struct start *start, struct err *err);

/* Removes what it can of the clone, for speed alone. The engine would first write every file to
 * disk as it unmounts the container, and then free their blocks one at a time. */
void clone_clear(void);
