/* One connection from the sandbox, and the one upstream that goes with it. It serves one request
 * at a time, so those in a pipeline wait unread until their turn. */
#pragma once

#include "gate/body_filter.h"
#include "gate/gate.h"
#include "gate/message.h"

/* Reaching a target that the allowlist has: resolving it, the address rule, each address in turn,
 * the upstream proxy, and TLS. */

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
    bool by_proxy, trusts_proxy; /* with a name that does not resolve here */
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

/* The connection's state machine. */

enum client_phase {
    CLIENT_IDLE,
    CLIENT_READING_HEAD,
    CLIENT_HANDSHAKING,
    CLIENT_WAITING, /* for the user's answer */
    CLIENT_HOLDING_BODY,
    CLIENT_DIALLING,
    CLIENT_EXCHANGING,
    CLIENT_TUNNELLING,
    CLIENT_UPGRADED,
    CLIENT_FLUSHING,
    CLIENT_LINGERING,
    CLIENT_GONE,
};

enum user_answer {
    ANSWER_NONE,
    ANSWER_ONCE, /* for this request, or all of this CONNECT */
    ANSWER_NO,
};

enum {
    STATUS_BAD_REQUEST = 400,
    STATUS_FORBIDDEN = 403,
    STATUS_HEAD_TIMEOUT = 408,
    STATUS_BODY_TOO_LARGE = 413,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_BAD_GATEWAY = 502,
    STATUS_BUSY = 503,
    STATUS_GATEWAY_TIMEOUT = 504,
};

struct client {
    LIST_ENTRY(client) link;
    struct gate *gate;
    struct waker waker;
    struct event *timer;
    enum client_phase phase;
    int64_t deadline;
    struct peer downstream, upstream;
    struct dial dial; /* how upstream was reached */
    struct tunnel outward, inward;
    struct authority target;
    struct buf pending_refusal; /* of the CONNECT, to be told inside TLS */
    enum user_answer answer;
    int64_t waiting_number;
    bool cut_short; /* the last reply is incomplete, and must not look whole */

    /* For the request at hand. */
    struct message request, reply;
    char *path; /* /path?query, once the target is known */
    struct buf held;
    bool holds_body, reuses_upstream, sent_proxy_auth, got_reply, replying;
    struct buf encodings;
    struct body_filter filter;
    struct github_write write;
    int64_t write_number; /* from when it is sent until the reply is told */
    struct buf push_start;
};

/* client.c */
bool client_enter(struct client *client, enum client_phase phase); /* always true */
bool client_next_request(struct client *client);                   /* always true */
void client_drop_upstream(struct client *client);
void client_release_body(struct client *client);
void client_log(struct client *client, const char *outcome, const char *masked, const char *why);
/* Tells the runs' recorders how a write ended. The status is 0 if no reply came. */
void client_end_write(struct client *client, int status);
bool client_answer(struct client *client, int status, const char *why); /* in the server's place */
bool client_deny(struct client *client, int status, const char *format, ...)
    PRINTF(3, 4); /* logs too */

/* Steps, and what follows from them. Each says whether anything changed. */

/* client_request.c */
bool client_read_head(struct client *client);
bool client_route(struct client *client); /* once the target is known */
bool client_handshake(struct client *client);
bool client_hold_body(struct client *client);
bool client_dial(struct client *client);
bool client_is_still_allowed(const struct client *client, struct buf *why);
bool client_connects(const struct client *client); /* the request is a CONNECT */

/* client_wait.c */
bool client_may_wait(const struct client *client);
bool client_begin_waiting(struct client *client);
bool client_wait(struct client *client);

/* client_exchange.c */
bool client_send_request(struct client *client);
bool client_exchange(struct client *client);
bool client_relay_upgraded(struct client *client);
