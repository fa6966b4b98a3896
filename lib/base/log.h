/* Progress, notes and errors: one line each on stderr, with unprintable bytes escaped. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

void log_note(const char *format, ...) PRINTF(1, 2);
void log_warning(const char *format, ...) PRINTF(1, 2);
void log_error(const struct err *err);

/* From now on, each warning of this process and of those that it forks is also kept. */
void log_keep_warnings(void);
void log_kept_warnings(struct strs *warnings); /* adds them, oldest first */

/* A line that the next one replaces. It shows only on a terminal, and returns whether it can. */
bool log_progress(const char *format, ...) PRINTF(1, 2);
void log_progress_end(void);
