#pragma once

#include "audit/compare.h"

struct revert {
    const struct baseline *baseline;
    const struct strs *paths; /* only findings at or below these, if there are any */
    json_t *agreed;           /* as in the request */
    bool dry_run;
    char *kept;    /* the folder with what was replaced; NULL until there is any */
    json_t *done;  /* [{path, action, changes}] */
    json_t *tried; /* item keys */
};
#define OWNED_REVERT CLEANUP(revert_free)

/* Undoes what it can of the findings, and returns whether it tried any. Sweep and call again until
 * it has not: a file that only a planted link or setting led to is then left alone. A dry run
 * lists every step in one call. */
bool revert_some(struct revert *revert, const struct audit_scan *scan,
                 const struct comparison *found);
void revert_free(struct revert *revert);
