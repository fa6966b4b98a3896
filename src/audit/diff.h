#pragma once

#include "audit/compare.h"

/* Gives each finding on a file a `diff`: a unified patch from the baseline's copy, or else from the
 * committed file, with secrets filtered out. */
bool diff_findings(const struct baseline *baseline, const struct audit_scan *scan,
                   const struct comparison *found, json_t *findings, struct err *err);
