/* Keeps the agents' logins inside in step with the host's. A record says what was last seen and
 * sent, so that noticing no change costs a few calls of stat. */
#pragma once

#include "config/mount_spec.h"
#include "identity/agent_credential.h"
#include "instance/sandbox.h"
#include "protocol/frame.h"

enum sync_trigger {
    SYNC_AT_SETUP,   /* everything is read, sent and said */
    SYNC_AT_COMMAND, /* only what changed; a key stays, though this caller lacks its variable */
    SYNC_DURING_RUN, /* likewise, but silently, and never against a later caller's settings */
};

struct agent_sync {
    const struct sandbox *sandbox;
    enum sync_trigger trigger;
    int lock;
    json_t *state;
    struct agent_credential credentials[AGENT_COUNT];
    bool to_send[AGENT_COUNT]; /* the credential is to be sent or, with none, the copy removed */
};
#define AGENT_SYNC(for_sandbox, when) \
    ((struct agent_sync){.sandbox = (for_sandbox), .trigger = (when), .lock = -1})
#define OWNED_AGENT_SYNC CLEANUP(agent_sync_free)
void agent_sync_free(struct agent_sync *agents);

bool agent_sync_load(struct agent_sync *agents); /* false if there is no record */
bool agent_sync_is_current(const struct agent_sync *agents);

/* Takes a lock, and reads what is due on the host. mounts is given at set-up alone. */
bool agent_sync_read_host(struct agent_sync *agents, const struct mounts *mounts, struct err *err);
bool agent_sync_has_changes(const struct agent_sync *agents);
void agent_sync_add_fields(const struct agent_sync *agents, struct buf *payload);
/* Takes PID 1's reply, or NULL if there was no exchange. Says what is new, and saves the record. */
bool agent_sync_finish(struct agent_sync *agents, const struct frame *reply, struct err *err);

/* What the record says of one provider. */
struct agent_auth_status {
    bool has_login; /* inside: our copy, or one made there */
    bool is_copy, has_expired;
    const char *note;
};
struct agent_auth_status agent_sync_status(const struct agent_sync *agents, enum agent_id id);

void agent_sync_delete(const struct sandbox *sandbox);
