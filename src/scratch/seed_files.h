/* What is copied into a scratch sandbox beside the clone, as SCRATCH_FILE and SCRATCH_DATA frames.
 */
#pragma once

#include "base/buf.h"
#include "config/layout.h"

/* SANDBOX_SKILLS, and the settings and hooks of the named agents, with secrets filtered out. */
bool seed_files_pack(struct layout *layout, const struct strs *agents, struct buf *frames,
                     struct err *err);

/* Starts a file, whose data may follow. link is "" for a regular one. */
void seed_files_add_head(struct buf *frames, const char *destination, const char *path,
                         bool executable, const char *link);
