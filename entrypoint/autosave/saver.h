/* Runs autosave as the user, one save at a time, and never for longer than a limit. */
#pragma once

#include "base/buf.h"
#include "entrypoint/process/user.h"

bool saver_begin(struct user user, struct err *err);

/* Adds the fields of a DONE frame to report: wrote, folder and content. */
bool saver_save(struct user user, struct buf *report, struct err *err);

/* Saves, and prints the result for the container's log and an attached host. */
void saver_save_aloud(struct user user, bool even_if_unchanged);
