/* Findings, for people and for scripts. */
#pragma once

#include "audit/revert.h"

/* Prints on stderr those that the user has not seen, and counts the others. */
void audit_report_print(struct baseline *baseline, json_t *findings, bool incomplete);
void audit_report_mark_shown(struct baseline *baseline, json_t *findings);

/* Whether any finding from before is worth a reminder at a start. */
bool audit_report_has_reminder(const struct baseline *baseline);

json_t *audit_report_to_json(bool has_baseline, json_t *findings, json_t *accepted,
                             const struct revert *revert);
