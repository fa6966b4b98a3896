#pragma once

#include "entrypoint/scratch/git.h"
#include "wire/frame.h"

#define PLACE_INCOMING PLACE_KEEP "/incoming" /* a folder of objects */

/* Makes the clone that SCRATCH_FILL describes, and removes all that came in beyond it. */
bool clone_make(const struct frame *fill, struct err *err);

/* Removes what it can of the clone, for speed alone. The engine would first write every file to
 * disk as it unmounts the container, and then free their blocks one at a time. */
void clone_clear(void);
