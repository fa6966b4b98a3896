/* What git's records say of a reported file. A container can write all of those records, so an
 * answer may group a finding or spare a file from --revert. It never proves a file harmless. */
#pragma once

#include "audit/baseline.h"

/* For each key of `keys` whose item may be committed:
 *   state       "same" as in HEAD, "differs", or "unknown" with `why`
 *   repository  the main work tree
 *   name        the path from the top of its own work tree
 *   elsewhere   with "same": the commit that gave it this content was not made in a sandbox
 *   original    with "differs": an item for HEAD's content, unless that is too large
 */
json_t *committed_look_up(const struct baseline *baseline, const struct audit_scan *scan,
                          json_t *keys);
