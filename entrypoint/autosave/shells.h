/* What interactive shells record through /etc/sandbox/autosave.bash, in the state folder:
 *   shells/variables          NAME, OLD and NEW, each ended by a NUL; a value is "=text" or "-"
 *   shells/START.ID.history   one shell's history file, with time stamps; START is in seconds */
#pragma once

#include "entrypoint/autosave/autosave.h"

#define SHELLS "shells"
#define SHELLS_VARIABLES "variables"

/* Tells the redactor every value that a secret-named variable has had. */
void variables_add_secrets(const struct autosave *autosave);

struct history {
    struct buf text; /* every shell's commands in order of time, filtered */
    size_t count;
};
void history_read(const struct autosave *autosave, struct history *history);
/* Keeps a copy in the home, for the up arrow of later shells. */
void history_save_copy(const struct autosave *autosave, const struct history *history);
