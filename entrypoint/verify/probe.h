/* What `sandbox verify` learns from inside. PID 1 looks, and the host judges. The probes only
 * read: they write only a folder in /tmp, and send to nothing but the gate. */
#pragma once

#include "entrypoint/process/process.h"

bool probe_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err);
