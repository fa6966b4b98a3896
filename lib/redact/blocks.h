/* Values that stand below their name, or in a list or map that has it. */
#pragma once

#include "redact/scan.h"

/* Opens a block if one follows this name. Returns how far it read, or 0 if none does. */
size_t blocks_open(struct scan *scan, struct span name);
/* Reads the line as a part of the block that is open, or closes that. */
void blocks_continue(struct scan *scan);
