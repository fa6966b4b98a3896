/* The sandbox's side of the gate. */
#pragma once

#include "protocol/protocol.h"

/* The sandbox's one way out: a port on its own loopback, on which the gate accepts. */

bool handoff_is_expected(void); /* the container was made to stand behind a gate */
bool handoff_is_open(void);
void handoff_stop_gate(void); /* so that it keeps no credential for a sandbox that has stopped */

/* Hands the gate a listening socket, unless it still has one. gate_has_one is what it told the
 * host. */
bool handoff_open(bool gate_has_one, struct err *err);

/* Has the system's bundle trust the gate's CA, in place of any earlier gate's. */
bool ca_trust_install(const char *certificate, struct err *err);
bool ca_trust_remove(struct err *err);
/* As the user: gives each JDK that bundle, and the gate as its proxy if there is one. */
void java_set_up(void);

/* What the gate refused while a command ran. curl, pip and others show none of its reasons. */

/* Where the gate's log ends now; -1 with no gate. */
int64_t refusals_log_offset(void);
/* Queues a NOTE about the first few hosts that were refused after offset, if any were. */
void refusals_report(struct conn *conn, int64_t offset);
