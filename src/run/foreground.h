/* A command on the caller's own streams: `exec`, and the shell of `up`. */
#pragma once

#include "run/dispatch.h"

/* Asks for a terminal if the caller has one, and for stdin. */
void foreground_prepare(struct run_request *request);

bool foreground_run(struct dispatch *dispatch, int *status, struct err *err);
