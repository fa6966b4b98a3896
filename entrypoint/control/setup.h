#pragma once

#include "entrypoint/process/user.h"
#include "protocol/conn.h"

/* Answers SETUP: checks the mounts, takes the credentials, and sets git's identity. */
bool setup_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err);

/* Answers RENEW: takes the agents' credentials alone. */
bool setup_renew(struct conn *conn, const struct frame *request, struct user user, struct err *err);
