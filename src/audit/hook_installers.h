/* The hooks that lefthook and pre-commit write. They run programs from the work tree, so unlike
 * husky's they are reported, but on the line of the checkout that asked for them. */
#pragma once

#include "audit/compare.h"

/* Adds each new hook that says it is an installer's to the checkout that brought that installer's
 * settings. Saying so is as easy to forge as git's records, and has the same effect. */
void hook_installers_join_checkouts(const struct baseline *baseline, const struct audit_scan *scan,
                                    struct comparison *found);
