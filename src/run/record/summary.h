/* A run's summary.md: filtered, and safe to paste where Markdown is shown. */
#pragma once

#include "redact/redact.h"
#include "run/record/record.h"

/* The output is shown only if the redactor knows the sandbox's credentials. */
bool summary_write_record(const struct record *record, struct redactor *redactor, bool show_output,
                          struct err *err);

/* One sentence on how the run ended. */
char *summary_sentence(const struct run_result *result);
