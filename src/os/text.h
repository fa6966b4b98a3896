#pragma once

#include "base/buf.h"

/* Appends a text file as if it had been saved cleanly: UTF-16 becomes UTF-8, every kind of line
 * end becomes LF, no-break spaces become spaces, and marks that nobody can see are dropped. */
void text_normalize(const char *bytes, size_t length, struct buf *out);
