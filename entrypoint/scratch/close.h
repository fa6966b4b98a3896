/* Keeps commands out of a scratch sandbox from its last check for work until its removal. */
#pragma once

#include "protocol/conn.h"

/* For a command: a lock to hold until it has ended, or -1 while the sandbox is closed. */
int close_lock_for_command(void);

/* Answers whether anything runs. If nothing does, no command starts until the host hangs up. */
bool close_serve(struct conn *conn, struct err *err);
