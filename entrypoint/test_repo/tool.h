/* The programs that test-repo runs, one at a time and on the run's own streams. */
#pragma once

#include "base/buf.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

bool tool_exists(const char *name);

/* These return the status that a shell would report. */
int tool_run(const char *const *argv);                      /* says what it runs */
int tool_capture(const char *const *argv, struct buf *out); /* in silence; out gets its stdout */
int tool_exec(const char *const *argv);                     /* returns only if it cannot */
