/* The proof that a snapshot and its HEAD hold all that was done in the clone's repository. It
 * starts from the objects that are new, so no ref has to name them. */
#pragma once

#include "entrypoint/scratch/snapshot.h"

/* Adds what they lack to the snapshot's aside, and a line for anything that cannot be checked.
 * fetched gets the commits that came from a remote. */
void unsaved_work_find(struct snapshot *snapshot, struct strs *fetched);
