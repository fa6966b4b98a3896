/* The end of `run-headless --scratch`. */
#pragma once

#include "run/record/record.h"
#include "scratch/instance.h"

#define RECORD_PATCH "changes.patch"

/* Writes the patch, then destroys the sandbox, even if the run was cancelled. A sandbox that holds
 * more than the patch does is kept, with a warning in the record. False if there is no patch, or
 * if it has conflict markers. */
bool scratch_finish_run(struct sandbox *sandbox, struct scratch *scratch, struct record *record,
                        struct err *err);
