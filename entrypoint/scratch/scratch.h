/* A scratch sandbox's clone: receiving it, handing back what was done in it, and removing it. */
#pragma once

#include "entrypoint/process/process.h"

/* A scratch sandbox has no volumes for logins. Whether a login may go into its home instead, as
 * only a placeholder may. */
bool scratch_home_accepts(const struct buf *credential /* or NULL */);

/* Both end with the session being the user. */
bool fill_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err);
bool collect_serve(struct conn *conn, const struct frame *request, struct user user,
                   struct err *err);

/* For a command: a lock to hold until it has ended, or -1 while the sandbox is closed. */
int close_lock_for_command(void);

/* Answers whether anything runs. If nothing does, no command starts until the host hangs up. */
bool close_serve(struct conn *conn, struct err *err);

/* Removes what it can of the clone, for speed alone. The engine would first write every file to
 * disk as it unmounts the container, and then free their blocks one at a time. */
void clone_clear(void);
