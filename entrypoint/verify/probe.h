/* What `sandbox verify` learns from inside. PID 1 looks, and the host judges. The probes only
 * read: they write nothing, and send to nothing but the gate. */
#pragma once

#include "entrypoint/process/user.h"
#include "protocol/conn.h"

bool probe_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err);

/* Adds a field for each way in that an editor or a `docker exec` has opened. Called both as root
 * and as the user, since each may read only its own processes. */
void probe_processes(const char *refuse_patterns, struct buf *report);
void probe_sockets(const struct frame *request, struct buf *report);
void probe_network(const struct frame *request, struct buf *report);

/* Adds what a program prints, run with the variables that a command would have. */
void probe_program(struct buf *report, const char *key, char *const *argv);
