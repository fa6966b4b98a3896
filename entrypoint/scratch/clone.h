#pragma once

#include "entrypoint/scratch/git.h"
#include "wire/frame.h"

#define PLACE_INCOMING PLACE_KEEP "/incoming" /* a folder of objects */

/* Makes the clone that SCRATCH_FILL describes, and removes all that came in beyond it. */
bool clone_make(const struct frame *fill, struct err *err);
