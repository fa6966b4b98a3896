/* One variable of a .env file, in buffers that are wiped. */
#pragma once

#include "base/buf.h"

/* Sets value to the last one that text gives name, and appends every other line to rest, if that
 * is given. */
void dotenv_split(const char *text, const char *name, struct buf *value, struct buf *rest);
