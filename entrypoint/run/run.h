#pragma once

#include "entrypoint/process/user.h"
#include "protocol/conn.h"

/* Answers RUN, from the guard to the EXIT frame. signals is a signalfd that has SIGCHLD. */
bool run_serve(struct conn *conn, const struct frame *frame, struct user user, int signals,
               struct err *err);
