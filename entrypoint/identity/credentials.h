/* Credentials cross the tmpfs: written there as they arrive, installed, overwritten, unlinked. */
#pragma once

#include "entrypoint/process/user.h"
#include "policy/agent.h"
#include "protocol/frame.h"

/* Takes a CREDENTIAL frame: a name, NUL, and the credential. */
bool credential_receive(struct user user, const struct frame *frame, struct err *err);

/* Offers each installer its credential, if one came. request is the host's SETUP or RENEW. */
bool credentials_install(struct user user, const struct frame *request, struct buf *report,
                         struct err *err);

void credentials_shred(void);

/* An installer runs as the user. Its credential is NULL if the host sent none. */
bool install_github(const struct frame *setup, const struct buf *credential, struct err *err);
/* No agent stops the start: what its volume now holds, and any problem, go into the report. */
void install_agent(enum agent_id id, const struct frame *request, const struct buf *credential,
                   struct buf *report);
