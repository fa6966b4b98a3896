/* Reaching a target that the allowlist has: resolving it, the address rule, each address in turn,
 * the company's proxy, and TLS. */
#pragma once

#include "gate/gate.h"
#include "gate/message.h"

enum dial_kind {
    DIAL_TUNNEL,
    DIAL_PLAIN,
    DIAL_TLS,
};

enum dial_stage {
    DIAL_RESOLVING,
    DIAL_RESOLVING_PROXY,
    DIAL_CONNECTING,
    DIAL_ASKING_PROXY,
    DIAL_HANDSHAKING,
    DIAL_CONNECTED,
};

struct dial {
    struct gate *gate;
    struct waker waker;
    enum dial_kind kind;
    enum dial_stage stage;
    struct authority target, proxy;
    bool by_proxy;
    struct lookup *lookup;
    struct addresses allowed; /* the target's, that passed the address rule */
    struct addresses candidates;
    size_t tried;
    const char *cause; /* of the last address's failure */
    struct message proxy_reply;
    int64_t started, wake_at;

    /* After PROGRESS_FAILED. */
    struct buf why;
    bool refused;
};

/* The dial must be zeroed or ended. */
void dial_begin(struct dial *dial, struct gate *gate, const struct authority *target,
                enum dial_kind kind, const struct waker *waker);
/* Call it when woken, and at wake_at unless that is 0. */
enum progress dial_step(struct dial *dial, struct peer *upstream);
void dial_time_out(struct dial *dial); /* fills in why */
bool dial_is_still_allowed(const struct dial *dial, struct buf *why);
void dial_end(struct dial *dial);

void buf_add_proxy_refusal(struct buf *why, const struct dial *dial, int status);
