/* Keeps the agents' logins inside in step with the host's. A record says what was last seen and
 * sent, so that noticing no change costs a few calls of stat. */
#pragma once

#include "config/mount_spec.h"
#include "identity/offer.h"
#include "instance/sandbox.h"
#include "protocol/frame.h"

enum occasion {
    AT_SET_UP,  /* everything is read, sent and said */
    AT_COMMAND, /* only what changed; a key stays, though this caller lacks its variable */
    DURING_RUN, /* likewise, but silently, and never against a later caller's settings */
};

struct logins {
    const struct sandbox *sandbox;
    enum occasion occasion;
    int lock;
    json_t *record;
    struct offer offers[LLM_COUNT];
    bool in_exchange[LLM_COUNT]; /* the credential is to be sent or, with none, the copy removed */
};
#define LOGINS(for_sandbox, when) \
    ((struct logins){.sandbox = (for_sandbox), .occasion = (when), .lock = -1})
#define OWNED_LOGINS CLEANUP(logins_free)
void logins_free(struct logins *logins);

bool logins_recall(struct logins *logins); /* false if there is no record */
bool logins_are_current(const struct logins *logins);

/* Takes a lock, and reads what is due on the host. mounts is given at set-up alone. */
bool logins_gather(struct logins *logins, const struct mounts *mounts, struct err *err);
bool logins_need_exchange(const struct logins *logins);
void logins_add_fields(const struct logins *logins, struct buf *payload);
/* Takes PID 1's reply, or NULL if there was no exchange. Says what is new, and saves the record. */
bool logins_settle(struct logins *logins, const struct frame *reply, struct err *err);

/* What the record says of one provider. */
struct login_standing {
    bool has_login; /* inside: our copy, or one made there */
    bool is_copy, has_expired;
    const char *note;
};
struct login_standing logins_standing(const struct logins *logins, enum llm_id id);

void logins_forget(const struct sandbox *sandbox);
