/* What the gate refused while a command ran. curl, pip and others show none of its reasons. */
#pragma once

#include "protocol/link.h"

/* Where the gate's log ends now; -1 with no gate. */
int64_t refusals_mark(void);
/* Queues a NOTE about the first few hosts that were refused since, if any were. */
void refusals_tell(struct link *link, int64_t mark);
