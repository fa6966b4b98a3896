/* What the gate refused while a command ran. curl, pip and others show none of its reasons. */
#pragma once

#include "protocol/conn.h"

/* Where the gate's log ends now; -1 with no gate. */
int64_t refusals_log_offset(void);
/* Queues a NOTE about the first few hosts that were refused since, if any were. */
void refusals_report(struct conn *conn, int64_t mark);
