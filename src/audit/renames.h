/* Repositories that were renamed since the baseline. */
#pragma once

#include "audit/baseline.h"

/* Moves what the baseline knows of each one, its findings too, to where the sweep found it. */
void renames_follow(struct baseline *baseline, const struct audit_scan *scan);
