/* Runs autosave as the user, one save at a time, and never for longer than a limit. */
#pragma once

#include "base/buf.h"
#include "entrypoint/process/user.h"

bool autosave_runner_begin(struct user user, struct err *err);

/* Adds the fields of a DONE frame to report: wrote, folder and content. */
bool autosave_runner_save(struct user user, struct buf *report, struct err *err);

/* Saves, and prints the result for the container's log and an attached host. */
void autosave_runner_save_and_print(struct user user, bool even_if_unchanged);
