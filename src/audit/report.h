/* Findings, for people and for scripts. */
#pragma once

#include "audit/revert.h"

/* Prints on stderr those that the user has not seen, and counts the others. */
void report_print(struct baseline *baseline, json_t *findings, bool unswept);
void report_note_shown(struct baseline *baseline, json_t *findings);

/* Whether any finding from before is worth a reminder at a start. */
bool report_has_reminder(const struct baseline *baseline);

json_t *report_result(bool has_baseline, json_t *findings, json_t *accepted,
                      const struct revert *revert);
