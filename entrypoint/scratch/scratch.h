/* A scratch sandbox's clone: receiving it, and handing back what was done in it. Both end with the
 * session being the user. */
#pragma once

#include "entrypoint/process/user.h"
#include "protocol/conn.h"

/* A scratch sandbox has no volumes. Whether a login may go into its home instead, as only a
 * placeholder may. */
bool scratch_home_accepts(const struct buf *credential /* or NULL */);

bool fill_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err);
bool collect_serve(struct conn *conn, const struct frame *request, struct user user,
                   struct err *err);
